impasto_add_test(runtime_test
  colour_test.cpp
  memory_plan_test.cpp
  model_test.cpp
  operations_test.cpp
  ordering_test.cpp
  overflow_test.cpp
  session_test.cpp)
