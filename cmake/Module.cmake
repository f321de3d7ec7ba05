# Most of a small file's compile time goes into these, so they are compiled once. A header that instantiates
# templates, as <fmt/format.h> and Boost do, would slow every file that does not need it.
set(common_headers <algorithm> <array> <atomic> <chrono> <condition_variable> <filesystem> <functional> <map>
    <memory> <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <variant> <vector> <fmt/core.h>)

# Makes the target NAME, which holds the common headers and any further arguments, precompiled. A target with
# the same flags takes them with target_precompile_headers(... REUSE_FROM NAME).
function(keyweir_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE fmt::fmt)
  target_precompile_headers(${name} PRIVATE ${common_headers} ${ARGN})
endfunction()
keyweir_precompile(product_headers)

# Sets OUT to the sources under FOLDER, less those whose names end in another system's (_linux, _macos).
function(keyweir_sources out folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(APPLE)
    list(FILTER sources EXCLUDE REGEX "_linux\\.cpp$")
  else()
    list(FILTER sources EXCLUDE REGEX "_macos\\.cpp$")
  endif()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

# Makes the current folder the library keyweir_NAME. Its include path holds that folder alone, so a header of
# a module that is not named after USES cannot be included.
function(keyweir_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  keyweir_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
  add_library(keyweir_${name} STATIC ${sources})
  target_precompile_headers(keyweir_${name} REUSE_FROM product_headers)

  set(headers ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  target_include_directories(keyweir_${name} PUBLIC ${headers})

  list(TRANSFORM arg_USES PREPEND keyweir_)
  target_link_libraries(keyweir_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()

# Writes built_in_FOLDER.inc, with one {"NAME", "TEXT"} for each FOLDER/NAME.yaml of the current module.
function(keyweir_embed folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(table "")
  foreach(file ${files})
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} text)
    string(APPEND table "{\"${name}\", R\"yaml(${text})yaml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT include/built_in_${folder}.inc CONTENT "@table@" @ONLY)
endfunction()

# Builds the program TARGET in the current module's FOLDER, and makes its bytes what FUNCTION, which HEADER
# declares, returns.
function(keyweir_embed_program folder target header function)
  add_subdirectory(${folder})
  # The module's glob finds the program's own sources too.
  file(GLOB program_sources ${folder}/*.cpp)
  set_source_files_properties(${program_sources} PROPERTIES HEADER_FILE_ONLY ON)

  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake)
  add_custom_command(OUTPUT ${embedded} DEPENDS ${target} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DPROGRAM=$<TARGET_FILE:${target}> -DOUTPUT=${embedded} -DHEADER=${header}
            -DFUNCTION=${function} -P ${script})
  get_filename_component(module ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  target_sources(keyweir_${module} PRIVATE ${embedded})
  set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
