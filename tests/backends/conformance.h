// Holds back ends against the reference, through the device interface alone.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "backends/backend.h"
#include "backends/case.h"

namespace impasto {

/// A back end at one precision.
struct Subject {
  std::string name;
  std::function<std::shared_ptr<Backend>()> open;  ///< Throws if this machine does not have it.
  Precision precision = Precision::Fp32;
};

std::vector<Subject> subjects();

void PrintTo(const Subject& subject, std::ostream* out);

/// The storages after the kernel's work is done in some ranges, and then the word for overflows. It checks
/// the guards around each.
Storages run_kernel(Backend& backend, const Kernel& kernel, const Storages& initial, std::int64_t ranges = 1);

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;

  /// Starts a case. Within a test, equal seeds must lead to equal cases: they share the reference's result.
  Case start(unsigned seed);
  bool accepts(const Primitive& fused) const { return backend_->accepts(fused, precision_); }
  /// Runs the primitive whole and then in ranges, and checks every byte of every storage and around it.
  void check(const Case& data, const Primitive& primitive, Agreement agreement);
  /// Likewise, with a kernel that the back end need not have chosen.
  void check(const Case& data, const Primitive& primitive, const Kernel& kernel, Agreement agreement);

 private:
  double tolerance(Agreement agreement) const;

  std::shared_ptr<Backend> backend_;
  Precision precision_ = Precision::Fp32;
  unsigned seed_ = 0;
};

}  // namespace impasto
