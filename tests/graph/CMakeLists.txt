impasto_add_test(graph_test view_test.cpp)
