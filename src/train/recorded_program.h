#pragma once

#include "runtime/plan.h"

namespace impasto::train {

/// A program that is compiled, bound to its own arena and to fixed inputs and outputs, and recorded.
class RecordedProgram {
 public:
  /// `ports` are the locations of the program's inputs and then of its outputs.
  RecordedProgram(Program program, std::span<const Location> ports, Precision precision, Backend& backend,
                  CommandQueue& commands);

  const Plan& plan() const { return plan_; }
  const Binding& binding() const { return binding_; }
  void enqueue() const { commands_.run(*command_buffer_); }

 private:
  CommandQueue& commands_;
  Plan plan_;
  std::unique_ptr<Buffer> arena_;
  Binding binding_;
  std::unique_ptr<CommandBuffer> command_buffer_;
};

}  // namespace impasto::train
