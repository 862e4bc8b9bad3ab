// Reads a call's name and arguments into items, which follow its entry event.
#pragma once

#include "bpf/thread_state.h"

// TensorImpl from sizes_and_strides_ on, which has been the same since before PyTorch 2.0.
struct TensorFields {
  __u64 python_object;  // The word before: the end of pyobj_slot_.
  __u64 dimensions;
  __u64 sizes[5];  // With more dimensions, the first is a pointer to all.
  __u64 strides[5];
  __u64 storage_offset;
  __u64 element_count;
  __u64 dtype;  // In the low 16 bits.
};

#define IVALUE_BYTES 16
#define IVALUE_TENSOR_TAG 1
#define PYTHON_SIZE_OFFSET 16
#define PYTHON_TYPE_NAME_OFFSET 24

// Where the words of the next item go.
static __always_inline __u64* ItemBody(struct ThreadState* thread) {
  return &thread->words[AT_MOST(thread->word_count, kMaxItemWords) + 1];
}

static __always_inline void AddItem(struct ThreadState* thread, struct ItemHeader header) {
  if (thread->word_count + 1 + header.words > kMaxItemWords) {
    thread->overflowed = 1;
    return;
  }
  *(struct ItemHeader*)(ItemBody(thread) - 1) = header;
  thread->word_count += 1 + header.words;
}

static __always_inline void AddCount(struct ThreadState* thread, __u64 count) {
  if (thread->layout.tensor_sizes == 0 || thread->overflowed) return;
  *ItemBody(thread) = count;
  AddItem(thread, (struct ItemHeader){.kind = kItemCount, .words = 1});
}

static __always_inline void AddLaunch(struct ThreadState* thread, __u64 correlation, __u64 flags) {
  __u64* body = ItemBody(thread);
  body[0] = correlation;
  body[1] = flags;
  AddItem(thread, (struct ItemHeader){.kind = kItemLaunch, .words = 2});
}

__noinline int AddText(struct ThreadState* thread, __u64 address) {
  if (!thread || address == 0) return 0;
  __u64* body = ItemBody(thread);
  const long size = bpf_probe_read_user_str(body, kMaxTextWords * 8, (void*)address);
  if (size <= 0) return 0;
  // Equal calls must give equal bytes, which userspace's cache goes by.
  const __u64 last = AT_MOST((size - 1) / 8UL, kMaxTextWords - 1);
  body[last] &= (1UL << ((size - 1) % 8UL * 8)) - 1;
  AddItem(thread, (struct ItemHeader){.kind = kItemText, .words = last + 1});
  return 0;
}

// `impl` is a TensorImpl. If `owner` is not 0 it only may be, and is left out unless that Python
// object is its own. Returns whether an item was added.
__noinline int AddTensor(struct ThreadState* thread, __u64 impl, __u64 position, __u64 owner) {
  if (!thread || impl < 4096 || thread->layout.tensor_sizes == 0 ||
      impl == thread->layout.undefined_tensor)
    return 0;
  struct TensorFields* fields = (struct TensorFields*)thread->scratch;
  int readable = bpf_probe_read_user(fields, sizeof(*fields),
                                     (void*)(impl + thread->layout.tensor_sizes - 8)) == 0;
  if (owner != 0 && (fields->python_object & ~1UL) != owner) return 0;

  __u64* sizes = ItemBody(thread);
  const __u64 dimensions = AT_MOST(fields->dimensions, kMaxDimensions);
  if (dimensions > 5) {
    readable &= bpf_probe_read_user(sizes, dimensions * 8, (void*)fields->sizes[0]) == 0;
  } else {
    __builtin_memcpy(sizes, fields->sizes, sizeof(fields->sizes));
  }
  // The sizes must agree with the count, or the layout is not what it was taken for, or the tensor
  // keeps its sizes elsewhere.
  __u64 product = 1;
  for (__u64 i = 0; i < kMaxDimensions && i < dimensions; ++i) product *= sizes[i];
  if (readable && dimensions == fields->dimensions && product == fields->element_count) {
    AddItem(thread, (struct ItemHeader){kItemTensor, fields->dtype, position, dimensions});
  } else {
    AddItem(thread, (struct ItemHeader){.kind = kItemUnreadableTensor, .position = position});
  }
  return 1;
}

__noinline int AddOtherArgument(struct ThreadState* thread, __u32 type, __u32 slot,
                                __u32 position) {
  if (!thread) return 0;
  const __u64 value = ArgumentIn(&thread->entry, slot);
  struct ItemHeader item = {.kind = kItemIntegers, .position = position};
  __u64* body = ItemBody(thread);
  switch (type) {
    case kArgumentOptionalTensor:
      return (__u8)ReadWord(value + 8) && AddTensor(thread, ReadWord(value), position, 0);
    case kArgumentOldOptionalTensor:
      return (__u8)ReadWord(value) && AddTensor(thread, ReadWord(value + 8), position, 0);
    case kArgumentIntegers: {
      const __u64 count = AT_MOST(ArgumentIn(&thread->entry, slot + 1), kMaxDimensions);
      if (bpf_probe_read_user(body, count * 8, (void*)value) != 0) return 0;
      item.words = count;
      break;
    }
    case kArgumentBool:
    case kArgumentThreeBools:
      for (int i = 0; i < 3; ++i) body[i] = value >> (8 * i) & 1;
      item.words = type == kArgumentBool ? 1 : 3;
      break;
    default:
      item.kind = kItemUnreadableTensor;
  }
  AddItem(thread, item);
  return 1;
}

// Most are plain tensors, which are spared a call.
static __always_inline void AddPlannedArgument(struct ThreadState* thread,
                                               const struct ArgumentPlan* argument) {
  if (argument->type == kArgumentTensor) {
    AddTensor(thread, ReadWord(ArgumentIn(&thread->entry, argument->slot)), argument->position, 0);
  } else {
    AddOtherArgument(thread, argument->type, argument->slot, argument->position);
  }
}

enum ListKind { kListOfIValues, kListOfTensors, kListOfPythonObjects };

// Whether torch.profiler lists the object among a Function's inputs, going by its type's name.
static __always_inline int IsPrimitive(__u64 object) {
  union {
    char text[8];
    __u64 word;
  } name = {};
  const __u64 address = ReadWord(ReadWord(object + PYTHON_TYPE_OFFSET) + PYTHON_TYPE_NAME_OFFSET);
  bpf_probe_read_user_str(name.text, sizeof(name.text), (void*)address);
#define IS(literal) (name.word == ((typeof(name)){literal}).word)
  // Seven characters are read, so the last stands for torch.dtype and torch.device.
  return IS("NoneTyp") || IS("bool") || IS("int") || IS("float") || IS("complex") || IS("str") ||
         IS("torch.d");
#undef IS
}

// Returns whether the element takes a position among the inputs.
__noinline int AddListElement(struct ThreadState* thread, __u32 kind, __u64 element,
                              __u64 position) {
  const __u64 word = ReadWord(element);
  if (kind == kListOfPythonObjects) {
    // A Python tensor holds a Tensor, which in older versions has a flag before it.
    return word != 0 &&
           (IsPrimitive(word) || AddTensor(thread, ReadWord(word + 16), position, word) ||
            AddTensor(thread, ReadWord(word + 24), position, word));
  }
  if (kind == kListOfTensors || (__u32)ReadWord(element + 8) == IVALUE_TENSOR_TAG)
    AddTensor(thread, word, position, 0);
  return 1;
}

__noinline int AddList(struct ThreadState* thread, __u32 kind, __u64 first, __u64 count) {
  if (!thread || count > kMaxListedArguments) return 0;
  const __u64 stride = kind == kListOfIValues ? IVALUE_BYTES : 8;
  __u64 listed = 0;
  for (__u64 i = 0; i < kMaxListedArguments && i < count; ++i)
    listed += AddListElement(thread, kind, first + i * stride, listed);
  AddCount(thread, listed);
  return 0;
}

static __always_inline void AddVector(struct ThreadState* thread, __u32 kind, __u64 vector,
                                      __u64 element_size) {
  const __u64 first = ReadWord(vector);
  AddList(thread, kind, first, (ReadWord(vector + 8) - first) / element_size);
}

// The words that it covers hold the node's sequence number in every version, and never change. A
// later node at the same address gets another fingerprint.
static __always_inline __u64 FingerprintOf(__u64 node) {
  __u64 words[4] = {};
  bpf_probe_read_user(words, sizeof(words), (void*)node);
  return (words[0] * 0x9E3779B97F4A7C15 + words[2]) * 0x9E3779B97F4A7C15 + words[3];
}

static __always_inline void AddNode(struct ThreadState* thread, __u64 node) {
  const __u64 vtable = ReadWord(node);
  __u64* body = ItemBody(thread);
  body[0] = node;
  body[1] = vtable;
  body[2] = FingerprintOf(node);
  AddItem(thread, (struct ItemHeader){.kind = kItemNode, .words = 3});
  if (vtable != thread->layout.python_node_vtable) return;
  const __u64 object = ReadWord(node + thread->layout.python_node_object);
  AddText(thread, ReadWord(ReadWord(object + PYTHON_TYPE_OFFSET) + PYTHON_TYPE_NAME_OFFSET));
}

// An OperatorHandle points to an entry that starts with two strings, its name and its overload's.
// Its schema follows: the same two strings, then a vector of arguments and one of results.
static __always_inline void AddBoxedOp(struct ThreadState* thread, __u64 handle) {
  const __u64 entry = ReadWord(handle);
  AddText(thread, ReadWord(entry));
  __u64 vectors[6] = {};
  bpf_probe_read_user(vectors, sizeof(vectors), (void*)(entry + 4 * thread->layout.string_size));
  __u64* body = ItemBody(thread);
  body[0] = vectors[1] - vectors[0];
  body[1] = vectors[4] - vectors[3];
  AddItem(thread, (struct ItemHeader){.kind = kItemSchema, .words = 2});
}
