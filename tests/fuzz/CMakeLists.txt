# Any build has the target, so that clang-tidy reads it, but only one with sanitizers can link it.
add_executable(fuzz EXCLUDE_FROM_ALL capture_fuzzer.cc event_fuzzer.cc main.cc memory_fuzzer.cc)
target_link_libraries(fuzz PRIVATE torchtrace_output torchtrace_record protozero)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
torchtrace_set_warnings(fuzz)
