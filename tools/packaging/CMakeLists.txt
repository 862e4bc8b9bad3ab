# What is installed beside the program: its man page, completions and notices.
add_executable(describe_torchtrace completions.cc describe.cc man_page.cc)
target_link_libraries(describe_torchtrace PRIVATE torchtrace_cli)
target_compile_definitions(describe_torchtrace PRIVATE TORCHTRACE_VERSION="${PROJECT_VERSION}")
# It runs once, so optimizing it would only lengthen the build.
target_compile_options(describe_torchtrace PRIVATE -O0)
torchtrace_set_warnings(describe_torchtrace)

function(torchtrace_install_description kind destination name)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${kind}/${name})
  add_custom_command(OUTPUT ${file}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${kind}
    COMMAND describe_torchtrace ${kind} > ${file}
    DEPENDS describe_torchtrace VERBATIM)
  add_custom_target(torchtrace_${kind} ALL DEPENDS ${file})
  install(FILES ${file} DESTINATION ${destination})
endfunction()

torchtrace_install_description(man ${CMAKE_INSTALL_MANDIR}/man1 torchtrace.1)
torchtrace_install_description(bash ${CMAKE_INSTALL_DATADIR}/bash-completion/completions torchtrace)
torchtrace_install_description(zsh ${CMAKE_INSTALL_DATADIR}/zsh/site-functions _torchtrace)
torchtrace_install_description(fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d
                               torchtrace.fish)

install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/tools/deploy DESTINATION ${CMAKE_INSTALL_DATADIR}/torchtrace)
include(Notices.cmake)
