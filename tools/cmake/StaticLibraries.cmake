# Makes the targets of Dependencies.cmake stand for archives, so that the program needs only glibc.

# Each archive's path is the cache variable TORCHTRACE_ARCHIVE_name, which may name another build.
function(torchtrace_find_archives result)
  set(archives)
  foreach(name IN LISTS ARGN)
    find_library(TORCHTRACE_ARCHIVE_${name} lib${name}.a)
    if(NOT TORCHTRACE_ARCHIVE_${name})
      message(FATAL_ERROR "lib${name}.a was not found. Run tools/install-deps.sh, or link with "
                          "shared libraries: -DTORCHTRACE_STATIC=OFF.")
    endif()
    list(APPEND archives ${TORCHTRACE_ARCHIVE_${name}})
  endforeach()
  set(${result} ${archives} PARENT_SCOPE)
endfunction()

# An archive does not name what it needs, so the library is followed by those.
function(torchtrace_link_archives target)
  torchtrace_find_archives(archives ${ARGN})
  set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${archives}")
endfunction()

torchtrace_link_archives(PkgConfig::bpf bpf elf z zstd)
torchtrace_link_archives(PkgConfig::capstone capstone)
torchtrace_link_archives(PkgConfig::dw dw elf z zstd lzma bz2)
torchtrace_link_archives(PkgConfig::elf elf z zstd)
torchtrace_link_archives(PkgConfig::utf8proc utf8proc)
torchtrace_link_archives(PkgConfig::zlib z)
torchtrace_link_archives(PkgConfig::zstd zstd)

# Debian has Abseil's archives, but its CMake targets name the shared libraries.
function(torchtrace_link_abseil_archives)
  get_directory_property(targets IMPORTED_TARGETS)
  list(FILTER targets INCLUDE REGEX "^absl::")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "SHARED_LIBRARY")
      string(REPLACE "::" "_" name ${target})
      find_library(TORCHTRACE_ARCHIVE_${name} lib${name}.a)
      get_target_property(configurations ${target} IMPORTED_CONFIGURATIONS)
      if(TORCHTRACE_ARCHIVE_${name})
        list(TRANSFORM configurations PREPEND IMPORTED_LOCATION_)
        foreach(property IN LISTS configurations)
          set_target_properties(${target} PROPERTIES ${property} ${TORCHTRACE_ARCHIVE_${name}})
        endforeach()
      endif()
    endif()
  endforeach()
endfunction()
torchtrace_link_abseil_archives()

# Debian has no archive of fmt. Its header-only mode compiles the same code in every file, so that
# is left for the versions that fmt_library.cc was not written for.
if(fmt_VERSION_MAJOR EQUAL 9)
  add_library(fmt_archive STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_library.cc)
  set_target_properties(fmt_archive PROPERTIES UNITY_BUILD OFF)
  foreach(property COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
    set_target_properties(fmt_archive PROPERTIES
      ${property} $<TARGET_PROPERTY:fmt::fmt,INTERFACE_${property}>
      INTERFACE_${property} $<TARGET_PROPERTY:fmt::fmt,INTERFACE_${property}>)
  endforeach()
  set(torchtrace_fmt fmt_archive)
else()
  set(torchtrace_fmt fmt::fmt-header-only)
endif()

# Dropping unused sections also drops what they import, such as glibc 2.36's arc4random.
set(torchtrace_program_link_options -static-libstdc++ -static-libgcc LINKER:--gc-sections)
