# Defines the target cupti_headers, if CUPTI's and CUDA's headers of version 12 or 13 are found.
set(TORCHTRACE_CUDA_ROOT "" CACHE PATH
    "A CUDA toolkit, or a folder of NVIDIA's PyPI packages, to use in place of the usual ones")

# Where fetch_cuda in tools/common.sh puts NVIDIA's PyPI packages, in a folder for each version.
set(torchtrace_fetched_cuda ${PROJECT_SOURCE_DIR}/.cuda)

# Defines an INTERFACE target for the headers under root, unless some are missing there or they are
# of another version.
function(torchtrace_add_cuda_headers target root)
  set(folders)
  foreach(header cupti.h crt/host_defines.h cuda.h)
    file(GLOB found ${root}/include/${header} ${root}/extras/CUPTI/include/${header}
                    ${root}/nvidia/*/include/${header})
    if(NOT found)
      return()
    endif()
    list(GET found 0 path)
    string(REGEX REPLACE "/${header}$" "" folder ${path})
    list(APPEND folders ${folder})
  endforeach()
  file(STRINGS ${path} supported REGEX "^#define CUDA_VERSION 1[23][0-9][0-9][0-9]$")
  if(supported)
    list(REMOVE_DUPLICATES folders)
    add_library(${target} INTERFACE)
    target_include_directories(${target} SYSTEM INTERFACE ${folders})
  endif()
endfunction()

function(torchtrace_find_cupti_headers)
  set(roots ${TORCHTRACE_CUDA_ROOT})
  if(NOT roots)
    # The tests need version 13, which a toolkit may not be.
    set(roots ${torchtrace_fetched_cuda}/13 $ENV{CUDA_HOME} /usr/local/cuda /usr
              ${torchtrace_fetched_cuda}/12)
    if(SKBUILD)  # pip has installed the headers that pyproject.toml asks for in one of these.
      list(PREPEND roots ${CMAKE_PREFIX_PATH})
    endif()
  endif()
  foreach(root IN LISTS roots)
    torchtrace_add_cuda_headers(cupti_headers ${root})
    if(TARGET cupti_headers)
      message(STATUS "Found CUPTI's headers: ${root}")
      return()
    endif()
  endforeach()
  message(NOTICE "CUPTI's headers for CUDA 12 or 13 were not found, so libtorchtrace_cupti.so will "
                 "not be built and there will be no GPU kernel times. tools/quickstart.sh fetches "
                 "them, or set CUDA_HOME to a CUDA toolkit.")
endfunction()

torchtrace_find_cupti_headers()
