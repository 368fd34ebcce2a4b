// An older path of lib/checkpoint/checkpoint.h.

#pragma once

#include "lib/checkpoint/checkpoint.h"  // IWYU pragma: export
