// What to try for each kind of growth.
#pragma once

#include <string_view>

namespace torchtrace::advice {

inline constexpr std::string_view kOutOfMemory =
    "If another finding names what grew, mend that. Otherwise the job needs more than the limit: "
    "lower the batch size or the number of workers, or raise the limit.";
inline constexpr std::string_view kTensors =
    "Look for a list, dict or cache that keeps what this line makes. Keep .item() or a small "
    ".detach().clone() instead, or bound the container. A tensor that has a grad_fn also keeps the "
    "tensors that its graph saved.";
inline constexpr std::string_view kUnplacedHeap =
    "Record with --heap, which gives the line that made each block.";
inline constexpr std::string_view kSharedMemory =
    "Close and unlink each shared mapping when it has been used, or use one again.";
inline constexpr std::string_view kCopyOnWrite =
    "Reading a Python object writes its reference count, which copies its page into each forked "
    "worker. Keep the dataset in a numpy array, a tensor or an Arrow table, and not in a list or "
    "dict of objects.";
inline constexpr std::string_view kGraph =
    "A tensor that has a grad_fn keeps its whole graph, also after backward(). Keep or add up "
    "loss.detach() or loss.item(), and run evaluation under torch.no_grad().";
inline constexpr std::string_view kPython =
    "Look for a list, dict or cache that keeps the objects which this line makes, and bound it.";
inline constexpr std::string_view kFragmentation =
    "These bytes were freed, but small blocks that are kept lie between them, so glibc "
    "cannot give them back. Set MALLOC_MMAP_THRESHOLD_=65536, call malloc_trim(0) now and then, or "
    "preload jemalloc or tcmalloc.";
inline constexpr std::string_view kHeap =
    "Look for what keeps the arrays, buffers or large Python objects that this line makes. "
    "Recording with --heap gives the stacks of the blocks themselves.";
inline constexpr std::string_view kMappings =
    "Memory is mapped around malloc and never unmapped. Release what this line makes, or use it "
    "again.";
inline constexpr std::string_view kShapeCache =
    "oneDNN keeps code and buffers for each input shape that it has met. Pad the inputs to a few "
    "sizes, or set ONEDNN_PRIMITIVE_CACHE_CAPACITY=0 and LRU_CACHE_CAPACITY=1.";

}  // namespace torchtrace::advice
