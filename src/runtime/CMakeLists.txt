target_sources(impasto PRIVATE device.cpp memory_plan.cpp model.cpp plan.cpp session.cpp)
