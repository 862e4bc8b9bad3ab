// Turns CUPTI's activity records into the entries of wire.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cupti_shim/cupti_library.h"

namespace torchtrace::shim {

// Sends a buffer's records to the tracer. False if a record was unreadable, which loses the rest.
bool DeliverRecords(const Cupti& cupti, uint8_t* buffer, size_t valid_bytes);

}  // namespace torchtrace::shim
