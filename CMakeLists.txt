cmake_minimum_required(VERSION 3.26)
project(dissim LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Cython MODULE REQUIRED)
include(UseCython)

add_subdirectory(csrc)

function(add_extension module source)
  python_add_library(${module} MODULE ${source} WITH_SOABI)
  target_link_libraries(${module} PRIVATE dissim_settings)
  # The vector loops are in csrc, so -O3 would only make this glue slower to build.
  target_compile_options(${module} PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O2>)
  install(TARGETS ${module} DESTINATION dissim/_kernels)
endfunction()

# Cython's memoryview code, built once for all the modules. Cython also enters its bare name in
# sys.modules, so that must be nobody else's.
add_custom_command(OUTPUT _dissim_cython_shared.c
  COMMAND Cython::Cython --generate-shared=_dissim_cython_shared.c)
add_extension(_dissim_cython_shared ${PROJECT_BINARY_DIR}/_dissim_cython_shared.c)

file(GLOB cython_modules CONFIGURE_DEPENDS src/dissim/_kernels/*.pyx)
foreach(source IN LISTS cython_modules)
  get_filename_component(module ${source} NAME_WE)
  cython_transpile(${source} LANGUAGE C OUTPUT_VARIABLE generated
    CYTHON_ARGS -3 -I ${PROJECT_SOURCE_DIR}/src --module-name dissim._kernels.${module}
      --shared=dissim._kernels._dissim_cython_shared
      -X boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False,auto_pickle=False)
  add_extension(${module} ${generated})
endforeach()

# The other modules reach the kernels through this one's table.
target_link_libraries(dispatch PRIVATE dissim_core)
