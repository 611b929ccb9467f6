# Puts kfarm in front of every language's compiler and linker, for the targets that are made after the call:
#
#   include(Kfarm)
#   kfarm_enable([REQUIRED] [BASE_DIR <folder>] [CONFIG <kfarm.toml>])
#
# Without REQUIRED, a machine that lacks kfarm builds as it would without the call. CONFIG defaults to the kfarm.toml at
# the top of the sources, if there is one. Setting KFARM_EXECUTABLE chooses the program.
#
# A project that is not to be changed can be given this file: -DCMAKE_PROJECT_INCLUDE=/path/to/Kfarm.cmake

function(kfarm_enable)
  cmake_parse_arguments(PARSE_ARGV 0 arg "REQUIRED" "BASE_DIR;CONFIG" "")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kfarm_enable does not take ${arg_UNPARSED_ARGUMENTS}")
  endif()
  find_program(KFARM_EXECUTABLE kfarm HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../bin")
  if(NOT KFARM_EXECUTABLE)
    if(arg_REQUIRED)
      message(FATAL_ERROR "kfarm was not found: put it on PATH, or set KFARM_EXECUTABLE")
    endif()
    message(STATUS "kfarm was not found, so the build does without it")
    return()
  endif()
  if(CMAKE_VERSION VERSION_LESS 3.21)
    message(WARNING "CMake before 3.21 has no linker launcher, so kfarm will not run the links")
  endif()

  if(NOT arg_CONFIG AND EXISTS "${CMAKE_SOURCE_DIR}/kfarm.toml")
    set(arg_CONFIG "${CMAKE_SOURCE_DIR}/kfarm.toml")
  endif()
  set(launcher "${KFARM_EXECUTABLE}")
  if(arg_CONFIG)
    get_filename_component(config "${arg_CONFIG}" ABSOLUTE)
    list(APPEND launcher "--config=${config}")
  endif()
  if(arg_BASE_DIR)
    get_filename_component(base "${arg_BASE_DIR}" ABSOLUTE)
    list(APPEND launcher "--base-dir=${base}")
  endif()
  foreach(language C CXX Fortran CUDA HIP ASM OBJC OBJCXX)
    set(CMAKE_${language}_COMPILER_LAUNCHER "${launcher}" PARENT_SCOPE)
    set(CMAKE_${language}_LINKER_LAUNCHER "${launcher}" PARENT_SCOPE)
  endforeach()

  # Before 4.1, CMake has no launcher for a Fortran link, which is where flang generates its GPU code. So the launcher goes
  # into the rules: now, or when the project enables Fortran.
  if(CMAKE_VERSION VERSION_LESS 4.1)
    set(CMAKE_Fortran_LINKER_LAUNCHER "${launcher}")
    _kfarm_launch_fortran_links()
    variable_watch(CMAKE_Fortran_INFORMATION_LOADED _kfarm_on_fortran)
  endif()
endfunction()

# Changes the rules in the scope that called the current function.
macro(_kfarm_launch_fortran_links)
  set(quoted "")
  foreach(word IN LISTS CMAKE_Fortran_LINKER_LAUNCHER)
    string(REPLACE "'" [['\'']] word "${word}")
    string(REPLACE "$" "$$" word "${word}")
    string(APPEND quoted "'${word}' ")
  endforeach()
  foreach(rule CMAKE_Fortran_LINK_EXECUTABLE CMAKE_Fortran_CREATE_SHARED_LIBRARY CMAKE_Fortran_CREATE_SHARED_MODULE)
    if(${rule} MATCHES "^<CMAKE_Fortran_COMPILER>")
      set(${rule} "${quoted}${${rule}}" PARENT_SCOPE)
    endif()
  endforeach()
endmacro()

function(_kfarm_on_fortran variable access)
  if(access STREQUAL "MODIFIED_ACCESS")
    _kfarm_launch_fortran_links()
  endif()
endfunction()

# Each of these variables may hold a list, of files or of modules.
get_filename_component(_kfarm_own_name "${CMAKE_CURRENT_LIST_FILE}" NAME_WE)
foreach(_kfarm_entry IN LISTS CMAKE_PROJECT_INCLUDE CMAKE_PROJECT_INCLUDE_BEFORE CMAKE_PROJECT_TOP_LEVEL_INCLUDES
                              CMAKE_PROJECT_${PROJECT_NAME}_INCLUDE CMAKE_PROJECT_${PROJECT_NAME}_INCLUDE_BEFORE)
  get_filename_component(_kfarm_name "${_kfarm_entry}" NAME_WE)
  if(_kfarm_name STREQUAL _kfarm_own_name AND NOT CMAKE_CXX_LINKER_LAUNCHER)
    kfarm_enable(REQUIRED)
  endif()
endforeach()
