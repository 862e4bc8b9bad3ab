add_executable(injector_driver driver.cc)
target_link_libraries(injector_driver PRIVATE torchtrace_target)
target_link_options(injector_driver PRIVATE -Wl,--wrap=ptrace)
torchtrace_set_warnings(injector_driver)
