// The headers that every test reaches.

#include <fstream>
#include <iostream>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

// Not first, where GCC would look for its precompiled form.
#include "basics.hpp"
