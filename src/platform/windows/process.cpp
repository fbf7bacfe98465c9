#include "platform/process.h"

namespace impasto {

// Windows has no fork.
int ProcessMark::fork_count() { return 0; }

}  // namespace impasto
