# The build that tools/test-sanitized.sh makes: ASan, UBSan, and the coverage that guides libFuzzer.
option(TORCHTRACE_SANITIZE "Build with sanitizers, and build the fuzzers. Needs clang" OFF)

if(TORCHTRACE_SANITIZE)
  # Optimizing would cost more build time than a short run saves.
  set(CMAKE_CXX_FLAGS_RELEASE -O0)
  # These checks are on every use of a pointer, which makes the build slow. ASan sees a null one.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=alignment,function,null,vptr)
  # With no tracing of comparisons, a fuzzer's course does not depend on PIDs or addresses.
  add_compile_options(${sanitizers} -fsanitize-coverage=inline-8bit-counters,pc-table)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(${sanitizers})
endif()
