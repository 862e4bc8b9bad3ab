#include "record/pool_setting.h"

#include "support.h"

namespace torchtrace {
namespace {

TEST(PoolSetting, FindsCallsThatMayAskForSeveralThreads) {
  EXPECT_THAT(
      LinesThatSetThreads("torch.set_num_threads(1)\n# torch.set_num_threads(8)\n"
                          "torch.set_num_threads(16)  # x\nset_num_threads(os.cpu_count())"),
      testing::ElementsAre(3, 4));
}

}  // namespace
}  // namespace torchtrace
