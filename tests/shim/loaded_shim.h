// The built library, loaded as the driver or the tracer loads it.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "tests/shim/fake_tracer.h"

namespace torchtrace::shim {

inline void* Load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

class LoadedShimTest : public testing::Test {
 protected:
  static void* LoadShim() {
    if (dlopen(SHIM, RTLD_NOW | RTLD_NOLOAD) != nullptr) {
      throw std::runtime_error("This test needs a process of its own, which ctest gives it.");
    }
    return Load(SHIM);
  }

  int Run(const char* symbol) { return reinterpret_cast<int (*)()>(dlsym(shim_, symbol))(); }
  int InitializeInjection() { return Run("InitializeInjection"); }
  int StartThread() { return Run(wire::kStartSymbol.data()); }

  void* shim_ = LoadShim();
  FakeTracer tracer_{shim_};
};

}  // namespace torchtrace::shim
