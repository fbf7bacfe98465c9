// Tests back ends against the reference back end, through the device interface alone.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>

#include "backends/backend.h"
#include "backends/case.h"

namespace impasto {

/// A back end under test, at one precision.
struct Subject {
  std::string name;
  /// Opens the back end, or throws if this machine lacks it.
  std::function<std::shared_ptr<Backend>()> open;
  Precision precision = Precision::Fp32;
};

std::vector<Subject> subjects();

void PrintTo(const Subject& subject, std::ostream* out);

/// Runs the kernel in `ranges` dispatches, and checks the guards around each buffer. Returns the storages,
/// followed by the overflow flag.
Storages run_kernel(Backend& backend, const Kernel& kernel, const Storages& initial, std::int64_t ranges = 1);

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;

  /// Starts a case. Within a test, equal seeds must give equal cases, since they share the reference's
  /// result.
  Case start(unsigned seed);
  bool accepts(const Primitive& fused) const { return backend_->accepts(fused, precision_); }
  /// Runs the primitive whole and then in ranges, and checks every byte of every storage and its guards.
  void check(const Case& data, const Primitive& primitive, Agreement agreement);
  /// Checks a given kernel in the same way. The back end need not have chosen that kernel.
  void check(const Case& data, const Primitive& primitive, const Kernel& kernel, Agreement agreement);

 private:
  double tolerance(Agreement agreement) const;

  std::shared_ptr<Backend> backend_;
  Precision precision_ = Precision::Fp32;
  unsigned seed_ = 0;
  // `check` runs every `case_stride_`th case, from `first_case_` on.
  int case_stride_ = 1;
  int first_case_ = 0;
  int case_count_ = 0;
};

}  // namespace impasto
