#include "cupti_shim/collector.h"

#include <unistd.h>

#include "cupti_shim/markers.h"

namespace torchtrace::shim {
namespace {

constexpr int kDrainMs = 400;
// The shim stays subscribed, and so in another profiler's way, while it waits to finalize.
constexpr int kFinalizeMs = 500;
constexpr int kRoundsBetweenRetries = 1000 / kRoundMs;
constexpr Outcome kNoUsableCuda = {wire::State::kCuptiFailed, CUPTI_ERROR_NOT_INITIALIZED};

}  // namespace

void Collector::RunRound() {
  if (TracerWantsCollection()) {
    if (collecting()) {
      activities_.Flush();
    } else {
      TryToStart();
    }
    if (collecting() && IsProbed(torchtrace_shim_finalize)) finalize_wanted_ = true;
    SendStatus(outcome_, collecting() ? activities_.TakeDropped() : 0);
    return;
  }
  if (collecting()) {
    Stop();
  } else if (outcome_.state != wire::State::kStopped) {
    SendStatus({wire::State::kStopped});
  } else if (!InheritedCupti()) {
    activities_.DisableIfLeftToNobody();
  }
  outcome_ = {wire::State::kStopped};
  rounds_until_retry_ = 0;
}

void Collector::FinishAtExit() {
  if (!collecting()) return;
  activities_.Drain(kDrainMs);
  outcome_ = {wire::State::kStopped};
  SendStatus(outcome_, activities_.TakeDropped());
}

bool Collector::collecting() const { return outcome_.ok() && !InheritedCupti(); }

// CUPTI's threads do not survive a fork, and a flush in the child waits for them for ever.
bool Collector::InheritedCupti() const {
  return has_subscribed() && subscribed_process_ != getpid();
}

void Collector::TryToStart() {
  if (InheritedCupti() || (!loaded_ && !DriverIsLoaded())) {
    outcome_ = kNoUsableCuda;
    return;
  }
  if (rounds_until_retry_-- > 0) return;
  outcome_ = Start();
  // Only a refused subscription is cheap to try again.
  rounds_until_retry_ = outcome_.state == wire::State::kOtherClient ? 0 : kRoundsBetweenRetries;
}

Outcome Collector::Start() {
  if (!loaded_) {
    if (const Outcome outcome = LoadCupti(cupti_); !outcome.ok()) return outcome;
    loaded_ = true;
  }
  if (const CUptiResult error = calls_.Subscribe()) {
    const bool taken = error == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return {taken ? wire::State::kOtherClient : wire::State::kCuptiFailed, error};
  }
  subscribed_process_ = getpid();
  finalize_wanted_ = false;
  // Records first, so that every marked launch has one.
  CUptiResult error = activities_.Enable();
  if (error == CUPTI_SUCCESS) {
    error = calls_.Enable();
    if (error == CUPTI_SUCCESS) return {};
    activities_.Drain(0);
    activities_.DisableUnlessReplaced();
  }
  calls_.Unsubscribe();
  return {wire::State::kCuptiFailed, error};
}

void Collector::Stop() {
  calls_.Disable();
  activities_.Drain(kDrainMs);
  SendStatus({wire::State::kStopped}, activities_.TakeDropped());
  const bool only_client = activities_.DisableUnlessReplaced();
  if (only_client && finalize_wanted_ && calls_.FinalizeAfterNextCall(kFinalizeMs)) return;
  calls_.Unsubscribe();
}

void Collector::SendStatus(Outcome outcome, uint64_t dropped) const {
  const wire::Status status = {.header = {wire::EntryType::kStatus, sizeof(wire::Status)},
                               .state = outcome.state,
                               .error = outcome.error,
                               .cupti_version = cupti_.version,
                               .dropped = dropped};
  torchtrace_shim_batch(&status, sizeof(status));
}

}  // namespace torchtrace::shim
