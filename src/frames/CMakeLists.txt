target_sources(impasto PRIVATE alpha.cpp anatomy.cpp extra_inputs.cpp frame.cpp frame_session.cpp graph_writer.cpp
                               notes.cpp port.cpp sizing.cpp wrapper.cpp)
