#pragma once

#include <stdexcept>

namespace impasto {

/// The exception type of every failure that Impasto reports. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace impasto
