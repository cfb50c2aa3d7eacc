# cpugate_add_builds(<library> [PYTHON_MODULE] [DESTINATION <folder>]
#                    [TARGETS <cpu>...] [REBUILD <linked library>...])
#
# Builds a SHARED or MODULE library once for each CPU, in place of the library itself.
# docs/building.md has the details.

if(CMAKE_VERSION VERSION_LESS 3.19)
  set(cpugate_FOUND FALSE)
  set(cpugate_NOT_FOUND_MESSAGE "cpugate needs CMake 3.19 or later")
  return()
endif()
cmake_policy(VERSION 3.19...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/copy-library.cmake")

function(cpugate_add_builds library)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PYTHON_MODULE" "DESTINATION" "TARGETS;REBUILD")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "cpugate_add_builds takes PYTHON_MODULE, DESTINATION <folder>, TARGETS "
      "<cpu>... and REBUILD <library>..., not: ${arg_UNPARSED_ARGUMENTS} ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  if(TARGET "${library}")
    get_target_property(type "${library}" TYPE)
  endif()
  if(NOT type MATCHES "^(SHARED|MODULE)_LIBRARY$")
    message(FATAL_ERROR "cpugate_add_builds: ${library} is no SHARED or MODULE library")
  endif()
  foreach(option PYTHON_MODULE DESTINATION TARGETS REBUILD)
    set_property(TARGET "${library}" PROPERTY CPUGATE_${option} "${arg_${option}}")
  endforeach()
  # Defer to the end of the directory, so that the copies get what later lines add to the library.
  cmake_language(EVAL CODE "cmake_language(DEFER CALL _cpugate_add_builds [[${library}]])")
endfunction()

function(_cpugate_add_builds library)
  foreach(option PYTHON_MODULE DESTINATION TARGETS REBUILD)
    get_property(arg_${option} TARGET "${library}" PROPERTY CPUGATE_${option})
  endforeach()
  _cpugate_originals(originals "${library}" ${arg_REBUILD})
  _cpugate_helper(helper)
  _cpugate_compiler_arguments(compiler "${originals}")
  _cpugate_plan(plan "${helper}" "${arg_TARGETS}" "${compiler}")
  foreach(original IN LISTS originals)
    target_include_directories("${original}" PRIVATE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../include")
  endforeach()

  set(shipped "")  # the CMake targets of every file that is shipped
  set(builds "")  # for the chooser: each build of the library itself, and its CPU
  string(JSON count LENGTH "${plan}" builds)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    foreach(key target label flags)
      string(JSON ${key} GET "${plan}" builds ${index} ${key})
    endforeach()
    _cpugate_add_one_build(shared "${target}" "${label}" "${flags}" "${originals}")
    list(APPEND shipped ${shared})
    if(NOT target STREQUAL "plain")
      set_property(TARGET "${library}" PROPERTY EXCLUDE_FROM_ALL TRUE)
      set(build "--target=${target}" "--file=$<TARGET_FILE:${library}.${label}>")
      list(APPEND builds ${build})
      add_custom_command(TARGET "${library}.${label}" POST_BUILD VERBATIM
        COMMAND ${helper} verify ${build})
    endif()
  endforeach()

  list(GET shipped 0 first)
  set(folder "$<TARGET_FILE_DIR:${first}>")
  list(TRANSFORM shipped REPLACE "^(.+)$" "--keep=$<TARGET_FILE_NAME:\\1>" OUTPUT_VARIABLE keep)
  set(chooser_path "")
  set(write_chooser "")
  if(arg_PYTHON_MODULE AND builds)
    set(chooser "$<TARGET_FILE_NAME:${library}>")
    set(chooser_path "${folder}/${chooser}")
    set(write_chooser COMMAND ${helper} chooser ${compiler} ${builds} "--name=${chooser}")
    list(APPEND keep "--keep=${chooser}")
  endif()
  # Remove builds for CPUs that are no longer targets, or they would be shipped and might be chosen.
  add_custom_target("${library}.finish" ALL VERBATIM ${write_chooser}
    COMMAND ${helper} prune "--folder=${folder}" ${keep})
  add_dependencies("${library}.finish" ${shipped})
  if(arg_DESTINATION)
    _cpugate_install("${shipped}" "${chooser_path}" "${arg_DESTINATION}")
    _cpugate_prune_on_install("${helper};prune;${keep}" "${arg_DESTINATION}")
  endif()
endfunction()

# Builds each of `originals` for one CPU. The result is the shared libraries among them.
function(_cpugate_add_one_build result target label flags originals)
  set(shared "")
  list(TRANSFORM flags REPLACE "^(.+)$" "$<$<COMPILE_LANGUAGE:C,CXX>:\\1>")
  foreach(original IN LISTS originals)
    set(built "${original}.${label}")
    if(target STREQUAL "plain")
      set(built "${original}")
      target_compile_options("${built}" PRIVATE ${flags})
      set_property(TARGET "${built}" PROPERTY POSITION_INDEPENDENT_CODE TRUE)
      _cpugate_find_siblings("${built}" "${original}" "${originals}")
    elseif(NOT TARGET "${built}")  # two libraries may rebuild the same one
      _cpugate_copy_library("${original}" "${label}" "${originals}")
      target_compile_options("${built}" PRIVATE ${flags})
    endif()
    get_target_property(type "${original}" TYPE)
    if(type MATCHES "^(SHARED|MODULE)_LIBRARY$")
      list(APPEND shared "${built}")
    endif()
  endforeach()
  set(${result} "${shared}" PARENT_SCOPE)
endfunction()

# `chooser_path` is empty if there is no chooser.
function(_cpugate_install libraries chooser_path destination)
  # CMake skips a file whose time is within a second of the installed one's. An old chooser could
  # then outlive the builds that it lists, so always copy these files.
  install(CODE [[
    set(_cpugate_install_always "$ENV{CMAKE_INSTALL_ALWAYS}")
    set(ENV{CMAKE_INSTALL_ALWAYS} 1)]])
  if(chooser_path)
    install(PROGRAMS "${chooser_path}" DESTINATION "${destination}")
  endif()
  install(TARGETS ${libraries}
    LIBRARY DESTINATION "${destination}" RUNTIME DESTINATION "${destination}")
  install(CODE [[set(ENV{CMAKE_INSTALL_ALWAYS} "${_cpugate_install_always}")]])
endfunction()

function(_cpugate_prune_on_install command destination)
  list(JOIN command "]] [[" words)
  install(CODE "
    get_filename_component(folder [[${destination}]] ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}\")
    execute_process(COMMAND [[${words}]] \"--folder=\$ENV{DESTDIR}\${folder}\"
      COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

# The real names of the libraries to copy.
function(_cpugate_originals result)
  set(originals "")
  foreach(name IN LISTS ARGN)
    if(NOT TARGET "${name}")
      message(FATAL_ERROR "cpugate_add_builds: REBUILD names ${name}, which is no target")
    endif()
    get_target_property(type "${name}" TYPE)
    get_target_property(imported "${name}" IMPORTED)
    if(imported OR NOT type MATCHES "^(STATIC|OBJECT|SHARED|MODULE)_LIBRARY$")
      message(FATAL_ERROR "cpugate_add_builds: ${name} is no library that this project compiles")
    endif()
    get_target_property(real "${name}" NAME)
    list(APPEND originals "${real}")
  endforeach()
  set(${result} "${originals}" PARENT_SCOPE)
endfunction()

# The command that runs build/cmake.py.
function(_cpugate_helper result)
  foreach(variable CPUGATE_PYTHON Python_EXECUTABLE Python3_EXECUTABLE PYTHON_EXECUTABLE)
    if(${variable})
      set(${result} "${${variable}}" -P -m cpugate.build.cmake PARENT_SCOPE)
      return()
    endif()
  endforeach()
  find_program(CPUGATE_PYTHON NAMES python3 python NAMES_PER_DIR REQUIRED
    DOC "A Python that has cpugate")
  set(${result} "${CPUGATE_PYTHON}" -P -m cpugate.build.cmake PARENT_SCOPE)
endfunction()

# The helper's options that describe the compiler, and the flags that it is given.
function(_cpugate_compiler_arguments result originals)
  set(arguments "")
  string(TOUPPER "${CMAKE_BUILD_TYPE}" config)
  foreach(language CXX C)
    if(CMAKE_${language}_COMPILER_LOADED)
      set(compiler CMAKE_${language}_COMPILER)
      list(APPEND arguments
        "--given=CMAKE_${language}_FLAGS (set from ${language}FLAGS)=${CMAKE_${language}_FLAGS}"
        "--given=CMAKE_${language}_FLAGS_${config}=${CMAKE_${language}_FLAGS_${config}}")
    endif()
  endforeach()
  set(platform "${${compiler}_ARG1}")
  if(${compiler}_TARGET AND ${compiler}_ID MATCHES "Clang")
    string(APPEND platform " --target=${${compiler}_TARGET}")
  endif()
  foreach(architecture IN LISTS CMAKE_OSX_ARCHITECTURES)
    string(APPEND platform " -arch ${architecture}")
  endforeach()
  foreach(original IN LISTS originals)
    get_property(options TARGET "${original}" PROPERTY COMPILE_OPTIONS)
    list(FILTER options INCLUDE REGEX "^(-m|[-/]arch:)")
    list(TRANSFORM options PREPEND "--given=the options of ${original}=")
    list(APPEND arguments ${options})
  endforeach()
  set(${result} "--cc=${${compiler}}" "--given=${compiler}=${platform}" ${arguments} PARENT_SCOPE)
endfunction()

# JSON: each build's target, label and flags.
function(_cpugate_plan result helper targets compiler)
  list(TRANSFORM targets PREPEND "--target=")
  execute_process(
    COMMAND ${helper} plan ${compiler} ${targets}
    RESULT_VARIABLE status OUTPUT_VARIABLE plan ERROR_VARIABLE why)
  set(refused 3)  # the helper's exit code for an error that it has worded itself
  if(status EQUAL refused)
    message(FATAL_ERROR " ${why}")
  elseif(NOT status EQUAL 0)
    list(GET helper 0 python)
    message(FATAL_ERROR "${python} can't run cpugate; set CPUGATE_PYTHON to one that can.\n${why}")
  endif()
  set(${result} "${plan}" PARENT_SCOPE)
endfunction()
