find_package(GTest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(unit_tests PRIVATE torchtrace_cli GTest::gmock_main)
# Optimizing test bodies costs more build time than it saves.
target_compile_options(unit_tests PRIVATE -O0)
torchtrace_set_warnings(unit_tests)

include(GoogleTest)
gtest_discover_tests(unit_tests)
