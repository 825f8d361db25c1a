add_library(simulation OBJECT contests.cc crowd.cc simulation.cc
                              simulation_test.cc)
target_link_libraries(simulation PUBLIC quire_scheduler_core quire_test_main)
set(steps 200000)
if(QUIRE_SANITIZE)
  set(steps 10000)
endif()
target_compile_definitions(simulation PRIVATE QUIRE_SIM_DEFAULT_STEPS=${steps})

function(add_simulation name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE simulation)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           ${PROJECT_BINARY_DIR}/test_bin)
  quire_add_test(${name} ${name})
endfunction()

add_simulation(simulation_test)

# plant_bug(NAME FILE RIGHT WRONG)
# A test that the simulation's own checks fail once the text RIGHT, in this file
# of scheduler/core, is replaced by WRONG.
function(plant_bug name file right wrong)
  set(original ${PROJECT_SOURCE_DIR}/scheduler/core/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} source)
  string(REPLACE "${right}" "${wrong}" planted "${source}")
  if(planted STREQUAL source)
    message(WARNING "cannot plant ${name}: ${file} no longer has: ${right}")
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "${planted}" @ONLY)
  add_simulation(planted_${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_compile_options(planted_${name} PRIVATE -O0 -w -fPIC)
  quire_use_precompiled(planted_${name} basics)
  set_tests_properties(planted_${name} PROPERTIES PASS_REGULAR_EXPRESSION
                                                  "replays this")
endfunction()

if(NOT QUIRE_SANITIZE)
  plant_bug(ignores_salt prefix_tree.cc "{root.salt.begin(), root.salt.end()}"
            "{}")
  plant_bug(mixes_rope_factors prefix_tree.cc "root.long_rope ? 1 : 0" "0")
  plant_bug(switches_rope_early scheduler.cc "limits.short_rope_length;"
            "limits.short_rope_length * 9 / 10;")
  plant_bug(shares_early block_tables.cc
            "computed().lower) return" "computed().lower + 1) return")
  plant_bug(shares_by_upper_bound block_tables.cc
            "end > sequence.progress().computed().lower" "end > slot.reserved")
  plant_bug(narrows_window block_tables.cc
            "group, computed.lower" "group, computed.lower + 1")
  plant_bug(trims_by_upper_bound block_tables.cc
            "group, computed.lower" "group, computed.upper")
  plant_bug(grows_by_lower_bound block_tables.cc
            "reserved = sequence.progress().computed().upper"
            "reserved = sequence.progress().computed().lower")
  plant_bug(hits_across_hole block_tables.cc "if (usable) hit" "hit")
  plant_bug(leaks_block block_tables.cc
            "if (old != kNoBlock)" "if (block == kNoBlock)")
  plant_bug(keeps_lost_cache scheduler.cc "blocks_.ForgetAll()" "")
  plant_bug(keeps_lost_constraint scheduler.cc "constraint_sent = false"
            "constraint_sent &= true")
  plant_bug(awaits_lost_mask scheduler.cc "late.insert(id)" "late.clear()")
  plant_bug(takes_stale_result sequence_queues.cc "++slots_[slot].generation" "")
  plant_bug(ignores_quota sessions.cc "num_with_pins() >= quota_"
            "num_with_pins() > quota_")
  plant_bug(blames_neighbours scheduler.cc "blame_.Suspect()" "nullptr")
  plant_bug(forgives_progress crash_blame.cc "on_probation = true"
            "on_probation = false")
  plant_bug(never_acquits crash_blame.cc "records_.erase(found)" "")
  plant_bug(ignores_tenant prefix_tree.cc "push_back(root.tenant)" "size()")
  plant_bug(releases_for_others scheduler.cc "Release(*index" "Release(0")
  plant_bug(pushes_out_sessions sessions.cc "tenants_[loser].by_use.begin()->second"
            "by_expiry_.begin()")
  plant_bug(hoards_pins sessions.cc "num_with_pins_.of(tenant) + 1" "quota_")
  plant_bug(keeps_idle_pins admission.cc "count(BlockState::kPinned)"
            "num_available() * 0")
  plant_bug(keeps_paused_slots admission.cc " + queues.num_paused()" "")
  plant_bug(hoards_slots claims.cc "own.slots + 2" "own.slots + 4")
  plant_bug(rotates_slots claims.cc "own.slots + 2" "own.slots + 1")
  plant_bug(hoards_blocks claims.cc "kBlockLead = 1.5" "kBlockLead = 999")
  plant_bug(keeps_whole_pool claims.cc "kMuchSmaller = 4" "kMuchSmaller = 999")
  plant_bug(starves_large claims.cc "!sequence.standing().owed_a_turn()" "true")
  plant_bug(passes_for_ever admission.cc "blocked == nullptr" "true")
  plant_bug(never_lends overtaking.cc "? Permit::kOnLoan" "? Permit::kNone")
  plant_bug(never_recalls overtaking.cc "blocks > 0 &&" "false &&")
  plant_bug(hoards_budget token_budget.cc "depth == kPriorityDepth" "true")
  plant_bug(ranks_tenants share_tree.cc "share.level == Level::kConnection"
            "share.level != Level::kRequest")
endif()
