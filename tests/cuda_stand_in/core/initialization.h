#pragma once

namespace cuda_stand_in {

// Whether cuInit has run in this process. In a child forked after that, it never will.
bool IsInitialized();

}  // namespace cuda_stand_in
