cmake_minimum_required(VERSION 3.26)
project(dissim LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Cython MODULE REQUIRED)
include(UseCython)

add_subdirectory(csrc)

file(GLOB cython_modules CONFIGURE_DEPENDS src/dissim/_kernels/*.pyx)
foreach(source IN LISTS cython_modules)
  get_filename_component(module ${source} NAME_WE)
  cython_transpile(${source} LANGUAGE C OUTPUT_VARIABLE generated
    CYTHON_ARGS -3 -I ${PROJECT_SOURCE_DIR}/src --module-name dissim._kernels.${module}
      -X boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False,auto_pickle=False)
  python_add_library(${module} MODULE ${generated} WITH_SOABI)
  target_link_libraries(${module} PRIVATE dissim_settings)
  install(TARGETS ${module} DESTINATION dissim/_kernels)
endforeach()

# The other modules reach the kernels through this one's table.
target_link_libraries(dispatch PRIVATE dissim_core)
