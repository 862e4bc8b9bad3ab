// What the tests of the export formats share.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "analysis/call_tree.h"
#include "base/file.h"
#include "output/byte_stream.h"
#include "support.h"

namespace torchtrace {

inline constexpr NameId kLabel{4};
inline constexpr ContextId kInForward{1};
inline constexpr ContextId kInMain{2};

// A recording in which a label and two Python stacks are defined too.
inline std::vector<Record> RecordingWithStacks(const std::vector<Record>& events,
                                               Nanos end = kSecond) {
  std::vector<Record> all = {Name{kLabel, "my label"},
                             Name{NameId{5}, "/job/train.py"},
                             Name{NameId{6}, "main"},
                             Name{NameId{7}, "/lib/linear.py"},
                             Name{NameId{8}, "forward"},
                             Name{NameId{9}, "encoder.linear1"},
                             StackFrame{StackId{1}, StackId::kNone, NameId{5}, NameId{6}, 12},
                             StackFrame{StackId{2}, StackId{1}, NameId{7}, NameId{8}, 30, true},
                             Context{kInForward, StackId{2}, NameId{9}},
                             Context{kInMain, StackId{1}}};
  all.insert(all.end(), events.begin(), events.end());
  return Recording(all, end);
}

inline Record EnterAt(Nanos time, NameId name, ContextId context) {
  return OpEnter{.time = time,
                 .thread = kMain,
                 .name = name,
                 .kind = name == kLabel ? OpKind::kLabel : OpKind::kOperator,
                 .context = context};
}

// A recording of one call, 5 microseconds long.
inline std::vector<Record> RecordingOfCallNamed(const std::string& name) {
  return Recording({Name{NameId{20}, name}, Enter(0, NameId{20}), Exit(5000)}, kSecond);
}

inline CallTree TreeOf(const std::vector<Record>& records, Scope scope = {}) {
  CallTreeBuilder builder(std::move(scope));
  for (const Record& record : records) builder.Consume(record);
  return builder.Build();
}

class MemoryFile {
 public:
  explicit MemoryFile(Compression compression = Compression::kNone)
      : stream_(fd_.get(), compression) {}

  ByteStream& stream() { return stream_; }

  std::string Finish() {
    EXPECT_TRUE(stream_.Finish().ok());
    lseek(fd_.get(), 0, SEEK_SET);
    std::string bytes;
    EXPECT_TRUE(ReadUpTo(fd_.get(), size_t{1} << 30, bytes).ok());
    return bytes;
  }

 private:
  UniqueFd fd_{memfd_create("export", 0)};
  ByteStream stream_;
};

}  // namespace torchtrace
