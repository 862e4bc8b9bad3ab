# Lets scikit-build-core pack an installed tree as a wheel, with nothing compiled again.
cmake_minimum_required(VERSION 3.22)
project(torchtrace_prebuilt NONE)

install(DIRECTORY ${TORCHTRACE_TREE}/ DESTINATION . USE_SOURCE_PERMISSIONS)
