// Turns the items after an entry event into a name and inputs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "capture/interner.h"
#include "record/call_table.h"
#include "target/memory.h"

namespace torchtrace {

struct DecodedCall {
  NameId name = NameId::kNone;
  OpKind kind = OpKind::kOperator;
  InputsId inputs = InputsId::kNone;
  bool hidden = false;
  // Of a backward node.
  uint64_t node = 0;
  uint64_t fingerprint = 0;
  // Of a call that the shim marked.
  std::optional<uint32_t> correlation;
  bool may_run_nothing = false;
};

// What the decoder has learnt of one process.
struct DecoderMemory {
  ProcessId process = ProcessId::kNone;
  ProcessMemory memory;
  uint64_t schema_argument_bytes = 0;  // sizeof(c10::Argument)
};

class CallDecoder {
 public:
  CallDecoder(Interner& names, const CallTable& calls) : names_(names), calls_(calls) {}

  DecodedCall Decode(uint64_t call, std::string_view items, DecoderMemory& process);

 private:
  DecodedCall DecodeAfresh(const ProbedCall& call, std::string_view items, DecoderMemory& process);

  Interner& names_;
  const CallTable& calls_;
  // A job makes the same few calls over and over.
  absl::flat_hash_map<std::string, DecodedCall> cache_;
  size_t cache_bytes_ = 0;
  std::string key_;
};

}  // namespace torchtrace
