# Writes OUTPUT, a C file that defines src/lang/library.h's table from the Python files under ROOT.
file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.py)
list(SORT paths)
list(LENGTH paths count)
set(texts "")
set(rows "")
foreach(path ${paths})
  string(MAKE_C_IDENTIFIER "text_${path}" name)
  file(READ ${ROOT}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND texts "static const char ${name}[] = \"${escaped}\";\n")
  string(APPEND rows "  {\"${path}\", ${name}, sizeof ${name} - 1},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"lang/library.h\"\n${texts}"
     "const LibraryFile library_files[] = {\n${rows}  {0, 0, 0}};\n"
     "const int library_file_count = ${count};\n")
