// Finds the objects that a census is made from, in a process's heap.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/ranges.h"
#include "target/cpp_classes.h"
#include "target/heap_scan.h"
#include "target/python_classes.h"
#include "target/tensor_objects.h"

namespace torchtrace {

struct FoundObjects {
  std::vector<StorageObject> storages;
  std::vector<TensorObject> tensors;
  std::vector<uint64_t> sparse_tensors;  // They are among `tensors` too.
  // Addresses alone. Any of these may turn out to be dead, or a chance likeness.
  std::vector<uint64_t> backward_nodes;
  std::vector<uint64_t> optimizer_states;
  std::vector<uint64_t> modules;
  std::vector<uint64_t> optimizers;
  std::vector<uint64_t> backward_functions;
};

class ObjectFinder {
 public:
  ObjectFinder(AddressSpace& space, CppClasses& cpp_classes, const PythonClasses& python_classes,
               uint16_t tensor_sizes);

  // False if it was stopped, or there were too many objects to keep.
  bool ScanHeap(HeapScan::StopCondition should_stop);
  // Finds the storages, tensors and nodes afresh, near where they were. That is quick, so in a
  // running job the result is much closer to one moment's.
  void ScanAgain();

  FoundObjects& found() { return found_; }

 private:
  bool Visit(uint64_t address, std::string_view bytes, HeapScan* scan);
  void AddCppObject(CppClass kind, uint64_t address, std::string_view bytes, HeapScan* scan);
  void AddPythonObject(PythonClass kind, uint64_t address);
  bool MayBeClass(uint64_t word) const { return class_pages_[word / kPageBytes % kFilterBits]; }

  static constexpr size_t kFilterBits = size_t{1} << 22;

  AddressSpace& space_;
  CppClasses& cpp_classes_;
  const PythonClasses& python_classes_;
  uint16_t tensor_sizes_;
  std::vector<bool> class_pages_;  // Rules out nearly every word at the cost of one load.
  FoundObjects found_;
};

}  // namespace torchtrace
