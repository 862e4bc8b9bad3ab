// Reads all of a process's memory that could hold a small object, and as little else as it can.
// Nearly all of a large job's heap is tensor data, which is known to be data only once its storage
// has been found. So whatever looks like data is put off, and read later only if nothing has
// claimed it by then.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/ranges.h"
#include "target/address_space.h"

namespace torchtrace {

class HeapScan {
 public:
  // Gets bytes that start at a multiple of 16. Returns whether they look as if they held objects.
  using Visitor = absl::FunctionRef<bool(uint64_t address, std::string_view bytes)>;
  using StopCondition = absl::FunctionRef<bool()>;

  explicit HeapScan(const AddressSpace& space) : space_(space) {}

  // False if it was stopped.
  bool Run(Visitor visit, StopCondition should_stop);

  // The visitor has found that the range is data.
  void Exclude(Range range) { data_.Add(range); }

 private:
  struct Round {
    uint64_t stride;  // How much to put off after bytes with no objects. 0 puts nothing off.
    Visitor visit;
    StopCondition should_stop;
    std::vector<Range> put_off;
  };

  bool Walk(Range range, Round& round);
  void ExcludeMappedBlock(uint64_t address, std::string_view bytes);

  const AddressSpace& space_;
  RangeSet data_;
  std::string buffer_;
};

}  // namespace torchtrace
