# A libFuzzer program for each of Kiln's parsers. run.py builds, seeds and runs them.
target_compile_options(kiln_objects PRIVATE -fsanitize=fuzzer-no-link)
foreach(parser source signature ptx npy record)
  add_executable(fuzz_${parser} fuzz_${parser}.c)
  target_compile_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_${parser} PRIVATE kiln_internal)
endforeach()
target_sources(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/npy.c)
