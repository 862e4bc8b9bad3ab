// NVIDIA's libcupti of the version whose headers this test is built with.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "cupti_shim/cupti_library.h"
#include "tests/shim/fake_tracer.h"

namespace torchtrace::shim {

class RealCuptiTest : public testing::Test {
 protected:
  void SetUp() override {
    void* library = dlopen(REAL_CUPTI, RTLD_LAZY);
    ASSERT_NE(library, nullptr) << dlerror();
    ASSERT_TRUE(BindCupti(library, cupti_).ok());
    ASSERT_EQ(cupti_.version, CUPTI_API_VERSION);
    tracer_.Attach();
  }

  Cupti cupti_;
  FakeTracer tracer_;
};

}  // namespace torchtrace::shim
