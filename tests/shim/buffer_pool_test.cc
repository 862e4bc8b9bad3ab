#include "cupti_shim/buffer_pool.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

namespace torchtrace::shim {
namespace {

class BufferPoolTest : public testing::Test {
 protected:
  ~BufferPoolTest() override { pool_.FreeUnused(); }

  BufferPool pool_;
};

TEST_F(BufferPoolTest, ReusesBuffersAndCountsLoansByAge) {
  uint8_t* first = pool_.Lend().data();
  const uint64_t first_loan = pool_.last_loan();
  uint8_t* second = pool_.Lend().data();
  EXPECT_EQ(pool_.CountOut(first_loan), 1u);
  pool_.TakeBack(first);
  EXPECT_EQ(pool_.Lend().data(), first);
  EXPECT_EQ(pool_.CountOut(first_loan), 0u);
  EXPECT_EQ(pool_.CountOut(pool_.last_loan()), 2u);
  pool_.TakeBack(first);
  pool_.TakeBack(second);
}

TEST_F(BufferPoolTest, IsBoundedAndNeverDeclines) {
  std::set<uint8_t*> buffers;
  for (size_t i = 0; i < BufferPool::kMaxBuffers; ++i) buffers.insert(pool_.Lend().data());
  EXPECT_EQ(buffers.size(), BufferPool::kMaxBuffers);
  const std::span<uint8_t> last_resort = pool_.Lend();
  EXPECT_NE(last_resort.data(), nullptr);
  EXPECT_EQ(last_resort.size(), 8u);
  pool_.TakeBack(last_resort.data());
  EXPECT_EQ(pool_.CountOut(pool_.last_loan()), BufferPool::kMaxBuffers);
  for (uint8_t* buffer : buffers) pool_.TakeBack(buffer);
}

TEST_F(BufferPoolTest, LeavesAnAbandonedBufferToItsNewOwner) {
  uint8_t* abandoned = pool_.Lend().data();
  pool_.AbandonLoans();
  EXPECT_EQ(pool_.CountOut(pool_.last_loan()), 0u);
  uint8_t* next = pool_.Lend().data();
  EXPECT_NE(next, abandoned);
  pool_.TakeBack(abandoned);
  EXPECT_EQ(pool_.CountOut(pool_.last_loan()), 1u);
  pool_.TakeBack(next);
  free(abandoned);
}

}  // namespace
}  // namespace torchtrace::shim
