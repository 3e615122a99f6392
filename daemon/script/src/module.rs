//! One source file, as JavaScript.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Weak},
};

use oxc::{
    allocator::Allocator,
    ast::ast::{CallExpression, Expression, ImportExpression, ModuleDeclaration, StringLiteral},
    ast_visit::{Visit, walk},
    codegen::{Codegen, CodegenOptions},
    diagnostics::OxcDiagnostic,
    parser::{ParseOptions, Parser},
    semantic::SemanticBuilder,
    span::SourceType,
    transformer::{TransformOptions, Transformer},
};
use parking_lot::Mutex;

/// The parser recurses, and has no limit of its own.
const MAX_NESTING: usize = 400;

/// A file's path and text.
type Source = (String, Arc<str>);

/// The modules that some version still has, so that a reload compiles only what has changed.
static IN_USE: Mutex<BTreeMap<Source, Weak<Module>>> = Mutex::new(BTreeMap::new());

pub struct Module {
    source: Source,
    pub imports: Vec<Import>,
    pub(crate) code: Arc<str>,
    pub(crate) is_common_js: bool,
    /// For TypeScript: where pieces of the code start, by line and column from 0, with their line in the source.
    origins: Vec<((u32, u32), u32)>,
}

pub struct Import {
    pub specifier: String,
    pub line: usize,
    /// By `require`.
    pub is_required: bool,
    /// It fails only if the code gets there.
    pub is_lazy: bool,
}

pub struct SyntaxError {
    pub line: usize,
    pub message: String,
}

impl Drop for Module {
    fn drop(&mut self) {
        let mut in_use = IN_USE.lock();
        if in_use.get(&self.source).is_some_and(|latest| latest.strong_count() == 0) {
            in_use.remove(&self.source);
        }
    }
}

impl Module {
    /// Erases the types, and with them the imports that bring only types.
    pub fn compile(path: &str, text: &Arc<str>) -> Result<Arc<Self>, SyntaxError> {
        let source = (path.to_owned(), text.clone());
        if let Some(module) = IN_USE.lock().get(&source).and_then(Weak::upgrade) {
            return Ok(module);
        }
        let module = Arc::new(Self::of(source.clone())?);
        IN_USE.lock().insert(source, Arc::downgrade(&module));
        Ok(module)
    }

    fn of(source: Source) -> Result<Self, SyntaxError> {
        let (path, text) = &source.clone();
        let extension = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
        if extension == "json" {
            serde_json::from_str::<serde::de::IgnoredAny>(text)
                .map_err(|error| SyntaxError { line: error.line(), message: format!("not valid JSON: {error}") })?;
            let code = format!("module.exports = {text}").into();
            return Ok(Self { source, imports: Vec::new(), code, is_common_js: true, origins: Vec::new() });
        }
        let is_typed = matches!(extension.as_str(), "ts" | "mts" | "cts" | "tsx");
        let source_type = if is_typed { SourceType::ts().with_module(true) } else { SourceType::unambiguous() };
        let line_at = |offset: u32| text.bytes().take(offset as usize).filter(|byte| *byte == b'\n').count() + 1;
        let refuse = |error: Option<&OxcDiagnostic>| match error {
            None => Ok(()),
            Some(error) => Err(SyntaxError {
                line: error.labels.iter().last().map_or(1, |label| line_at(label.offset())),
                message: error.help.iter().fold(error.message.to_string(), |said, help| format!("{said}; {help}")),
            }),
        };
        if let Some(offset) = too_deep(text) {
            return Err(SyntaxError {
                line: line_at(offset),
                message: format!("brackets nest more than {MAX_NESTING} deep"),
            });
        }

        let allocator = Allocator::default();
        let options = ParseOptions { allow_return_outside_function: !is_typed, ..ParseOptions::default() };
        let parsed = Parser::new(&allocator, text, source_type).with_options(options).parse();
        refuse(parsed.diagnostics.iter().next())?;
        let is_common_js = !is_typed && extension != "mjs" && !parsed.module_record.has_module_syntax;
        let (mut program, mut code, mut origins) = (parsed.program, text.clone(), Vec::new());
        if is_typed {
            let scoping = SemanticBuilder::new().with_enum_eval(true).build(&program).semantic.into_scoping();
            let transformer = Transformer::new(&allocator, Path::new("module.ts"), &TransformOptions::default());
            refuse(transformer.build_with_scoping(scoping, &mut program).diagnostics.iter().next())?;
            let options = CodegenOptions { source_map_path: Some(path.into()), ..CodegenOptions::default() };
            let printed = Codegen::new().with_options(options).build(&program);
            let tokens = printed.map.iter().flat_map(|map| map.get_tokens());
            origins = tokens.map(|token| ((token.get_dst_line(), token.get_dst_col()), token.get_src_line())).collect();
            origins.dedup_by_key(|(_, line)| *line);
            code = printed.code.into();
        }
        let mut found = Imports { is_common_js, found: Vec::new() };
        found.visit_program(&program);
        let imports = found.found.into_iter().map(|(offset, import)| Import { line: line_at(offset), ..import });
        Ok(Self { source, imports: imports.collect(), code, is_common_js, origins })
    }

    /// The source's line for a place in the code. All count from 1.
    pub(crate) fn source_line(&self, line: u32, column: u32) -> u32 {
        let place = (line.saturating_sub(1), column.saturating_sub(1));
        let before = self.origins.partition_point(|(start, _)| *start <= place);
        self.origins[..before].last().map_or(line, |(_, line)| line + 1)
    }
}

/// Brackets in strings count too, which only a run of hundreds of them could make matter.
fn too_deep(text: &str) -> Option<u32> {
    let mut depth = 0usize;
    let offset = text.bytes().position(|byte| {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_NESTING
    });
    offset.map(|offset| offset as u32)
}

struct Imports {
    is_common_js: bool,
    found: Vec<(u32, Import)>,
}

impl Imports {
    fn add(&mut self, source: &StringLiteral, is_required: bool, is_lazy: bool) {
        self.found
            .push((source.span.start, Import { specifier: source.value.to_string(), line: 0, is_required, is_lazy }));
    }
}

impl<'a> Visit<'a> for Imports {
    fn visit_module_declaration(&mut self, declaration: &ModuleDeclaration<'a>) {
        declaration.source().inspect(|source| self.add(source, false, false));
        walk::walk_module_declaration(self, declaration);
    }

    fn visit_import_expression(&mut self, import: &ImportExpression<'a>) {
        if let Expression::StringLiteral(source) = &import.source {
            self.add(source, false, true);
        }
        walk::walk_import_expression(self, import);
    }

    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        call.common_js_require().filter(|_| self.is_common_js).inspect(|source| self.add(source, true, true));
        walk::walk_call_expression(self, call);
    }
}
