// Nothing runs: a stream is the time at which its last work will end, and a wait sleeps until then.
#pragma once

#include <cupti_activity.h>

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "core/work.h"

struct CUgraph_st {
  uint32_t id;
  std::vector<cuda_stand_in::Work> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  uint32_t device;
  uint32_t id;
  int priority;
  uint64_t busy_until;
  CUgraph capture;  // Where its work goes, in place of running.
};

struct CUevent_st {
  uint32_t device;
  uint64_t time;
  uint32_t capture_id;  // Of the graph whose capture it was recorded in, or 0.
};

namespace cuda_stand_in {

class Timeline {
 public:
  CUstream CreateStream(int priority);
  CUstream StreamWithId(uint32_t device, uint32_t id);
  // Null and the other special handles mean the current device's default stream.
  CUstream Resolve(CUstream stream);

  // Runs or captures the work, under the current call's correlation id. A kernel with no duration
  // gets one from KernelDuration.
  void Submit(CUstream stream, Work work);
  // Puts the work, as it is, after all else on the stream.
  void Run(CUstream stream, Work work);
  // The nodes run one after another, whichever streams they were captured on.
  void Replay(CUstream stream, const CUgraph_st& graph);

  void Record(CUevent event, CUstream stream);
  void MakeWait(CUstream stream, CUevent event);

  // Each of these is reported to CUPTI as a synchronization, as the real ones are.
  enum class Blocking : bool { kNo, kYes };
  CUresult Synchronize(CUstream stream, Blocking blocking);
  CUresult Synchronize(CUevent event, Blocking blocking);
  void SynchronizeDevice();

  // For the waits inside copies and frees, which are not reported.
  uint64_t BusyUntil(CUstream stream);
  uint64_t DeviceBusyUntil();

  CUresult BeginCapture(CUstream stream);
  CUresult EndCapture(CUstream stream, CUgraph* graph);
  CUgraph CaptureOf(CUstream stream);
  CUgraphExec Instantiate(const CUgraph_st& graph);

 private:
  std::mutex mutex_;
  std::map<std::pair<uint32_t, uint32_t>, CUstream_st> streams_;  // By device and id.
  uint32_t next_stream_id_ = 13;
  uint32_t next_graph_id_ = 1;
};

Timeline& TheTimeline();

}  // namespace cuda_stand_in
