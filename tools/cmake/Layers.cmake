function(torchtrace_set_warnings target)
  # Designated initializers leave members at their defaults on purpose.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wconversion -Wshadow -Wno-sign-conversion -Wno-missing-field-initializers
    $<$<AND:$<BOOL:${CMAKE_UNITY_BUILD}>,$<CXX_COMPILER_ID:GNU>>:-Wno-subobject-linkage>
    # In one unit, clang takes another file's local names for shadowed ones.
    $<$<AND:$<BOOL:${CMAKE_UNITY_BUILD}>,$<CXX_COMPILER_ID:Clang>>:-Wno-shadow>
    $<$<BOOL:${TORCHTRACE_WERROR}>:-Werror>)
endfunction()

# One folder of userspace/ as the library torchtrace_NAME.
function(torchtrace_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(torchtrace_${name} STATIC ${layer_SOURCES})
  target_include_directories(torchtrace_${name} PUBLIC ${PROJECT_SOURCE_DIR}/userspace)
  target_compile_definitions(torchtrace_${name} PRIVATE TORCHTRACE_VERSION="${PROJECT_VERSION}")
  target_link_libraries(torchtrace_${name} PUBLIC ${layer_PUBLIC} PRIVATE ${layer_PRIVATE})
  # Tuned for no processor, GCC clears each record with `rep stos`, which is slow to start.
  target_compile_options(torchtrace_${name} PRIVATE -mtune=znver2)
  torchtrace_set_warnings(torchtrace_${name})
endfunction()
