// parse.h: Python 3.12 source to a syntax tree. A syntax error is a `fail` at its place.
#ifndef KILN_SYNTAX_PARSE_H
#define KILN_SYNTAX_PARSE_H

#include "syntax/ast.h"

// A MODULE. Its first statement sets the margin, so the text of a method or of a nested function
// parses as it stands in its file, and columns stay true.
const Ast *parse_module(Context *ctx, const Source *source);
// The FUNCTION that is the text's first statement.
const Ast *parse_function(Context *ctx, const Source *source);
// A text that is one expression, such as an annotation in a string.
const Ast *parse_expression(Context *ctx, const Source *source);
// The parser reads UTF-8. This converts a file whose encoding line names another encoding.
Source source_in_utf8(Context *ctx, const Source *source);

#endif
