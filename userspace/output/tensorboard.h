// Traces for TensorBoard's PyTorch plugin: one for each worker and cycle of the schedule. A worker
// is a rank, or in a job that has none a process that makes steps.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "analysis/query.h"
#include "output/byte_stream.h"

namespace torchtrace {

// A file that is thrown away unless it is kept.
class PendingFile {
 public:
  virtual ~PendingFile() = default;
  virtual ByteStream& stream() = 0;
  virtual absl::Status Keep() = 0;
};

// Makes a gzipped file of that name in the export's folder.
using TraceFileMaker =
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<PendingFile>>(const std::string& name)>;

// For more traces than this, the capture is read again.
inline constexpr size_t kMaxOpenTraces = 64;

// Returns the count of traces. One that would have no call is not made.
absl::StatusOr<size_t> WriteTensorboardTraces(const Survey& survey, CaptureSource source,
                                              TraceFileMaker make_file);

}  // namespace torchtrace
