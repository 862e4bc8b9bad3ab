#pragma once

#include "core/work.h"

namespace cuda_stand_in {

class ApiCall;

// How CUPTI watches the driver. No lock of the driver's is held during these calls.
class Observer {
 public:
  virtual void OnEnter(ApiCall& call) = 0;
  virtual void OnExit(ApiCall& call) = 0;
  // When the work is queued, which is before it ends.
  virtual void OnWork(const Work& work) = 0;

 protected:
  ~Observer() = default;
};

void SetObserver(Observer* observer);
Observer* CurrentObserver();

}  // namespace cuda_stand_in
