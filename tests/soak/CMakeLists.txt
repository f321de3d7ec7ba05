# The short form. The sanitizers slow the proxy down several times.
if(KEYWEIR_SANITIZE)
  set(requests 8000)
else()
  set(requests 50000)
endif()
add_test(NAME soak
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run --program ${PROJECT_BINARY_DIR}/keyweir --requests ${requests})
set_tests_properties(soak PROPERTIES LABELS soak RUN_SERIAL ON SKIP_RETURN_CODE 77)
