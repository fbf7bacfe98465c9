// The libFuzzer entry points. The chosen parser's seed files are first added to the folder CORPUS.
//
// Usage: fuzzer --parser=NAME CORPUS [LIBFUZZER_OPTION...]
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "parsers.h"

namespace {

const impasto::fuzz::Parser* chosen = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  for (const auto& parser : impasto::fuzz::parsers()) {
    if (*argc > 2 && (*argv)[1] == "--parser=" + std::string(parser.name)) chosen = &parser;
  }
  if (chosen == nullptr) {
    std::fputs("usage: fuzzer --parser=NAME CORPUS [LIBFUZZER_OPTION...]\n", stderr);
    std::exit(1);
  }
  const std::filesystem::path corpus = (*argv)[2];
  for (int number = 0; const std::string& sample : chosen->seeds()) {
    if (is_directory(corpus)) std::ofstream(corpus / ("sample" + std::to_string(number++))) << sample;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
