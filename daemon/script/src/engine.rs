//! One QuickJS runtime, on its thread.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::Rc,
    sync::{Arc, OnceLock, mpsc},
    thread,
    time::Instant,
};

use parking_lot::RwLock;
use rquickjs::{
    Context, Ctx, Exception, Function, Object, Runtime, Value,
    context::EvalOptions,
    loader::{ImportAttributes, Loader, Resolver},
    module::{Declared, Module, WriteOptions},
};

use crate::{memory::Budget, native};

const THREAD_STACK_BYTES: usize = 16 << 20;
const SCRIPT_STACK_BYTES: usize = 8 << 20;
/// What a script may send out between two waits.
const MAX_SENT_BYTES: usize = 64 << 20;
const OWN: &str = "roost:";

/// The modules that every engine loads before any script has run, each with its bytecode once an engine has made that.
/// No other is kept so: QuickJS leaves dangling pointers if an import fails while it reads a cycle of them.
static AT_START: [(&str, OnceLock<Vec<u8>>); 5] = [
    ("common.js", OnceLock::new()),
    ("context.js", OnceLock::new()),
    ("driver.js", OnceLock::new()),
    ("globals.js", OnceLock::new()),
    ("host.js", OnceLock::new()),
];

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("../js/", $name)))),*] };
}

const PRELUDE: &[(&str, &str)] = &files![
    "amodal.js",
    "clone.js",
    "common.js",
    "context.js",
    "convert.js",
    "crypto.js",
    "driver.js",
    "events.js",
    "fetch.js",
    "globals.js",
    "host.js",
    "intl-collator-data.js",
    "intl-collator.js",
    "intl-date-data.js",
    "intl-date.js",
    "intl-digits.js",
    "intl-number-data.js",
    "intl-number.js",
    "intl-options.js",
    "intl-pattern.js",
    "intl-words-data.js",
    "intl-words.js",
    "intl.js",
    "pin.js",
    "text.js",
    "url.js",
];

/// A module, with the module that each of its specifiers stands for.
pub(crate) struct Linked {
    pub module: Arc<crate::Module>,
    pub targets: HashMap<String, String>,
}

#[derive(Clone, Default)]
pub(crate) struct Modules(pub Arc<RwLock<HashMap<String, Linked>>>);

/// A call of one of the driver's functions.
pub(crate) struct Command {
    pub function: &'static str,
    pub id: u32,
    pub json: String,
}

/// What came of a command, once the script can do no more by itself.
pub(crate) struct Slice {
    /// JSON, each with the id that it is to be answered under.
    pub sent: Vec<(u32, String)>,
    /// It was cut off, or its memory is full.
    pub is_broken: bool,
}

pub(crate) struct Engine {
    pub commands: mpsc::Sender<Command>,
    pub slices: tokio::sync::mpsc::UnboundedReceiver<Slice>,
    /// Whatever runs after this time is cut off.
    pub end: Arc<OnceLock<Instant>>,
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.end.set(Instant::now());
    }
}

impl Engine {
    pub fn start(modules: Modules) -> std::io::Result<Self> {
        let ((commands, inbox), (outbox, slices)) = (mpsc::channel(), tokio::sync::mpsc::unbounded_channel());
        let end = Arc::<OnceLock<Instant>>::default();
        let is_over = {
            let end = end.clone();
            move || end.get().is_some_and(|end| *end <= Instant::now())
        };
        let serve = move || -> rquickjs::Result<()> {
            let budget = Budget::default();
            let has_refused = budget.has_refused.clone();
            let runtime = Runtime::new_with_alloc(budget)?;
            runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
            runtime.set_interrupt_handler(Some(Box::new(is_over.clone())));
            runtime.set_loader(modules.clone(), modules.clone());
            Context::full(&runtime)?.with(|ctx| {
                let sent = Rc::<RefCell<Sent>>::default();
                let native = natives(&ctx, modules, sent.clone())?;
                native.set("takeShortage", Function::new(ctx.clone(), move || has_refused.take())?)?;
                ctx.globals().set("native", native)?;
                let driver = load_own(ctx.clone(), "driver.js".into())?;
                for Command { function, id, json } in inbox {
                    let called = driver.get::<_, Function>(function)?.call::<_, ()>((id, json));
                    let called = called.is_ok() && ctx.drain_jobs().is_ok();
                    let _ = outbox.send(Slice { sent: sent.take().messages, is_broken: !called || is_over() });
                }
                Ok(())
            })
        };
        thread::Builder::new().name("script".into()).stack_size(THREAD_STACK_BYTES).spawn(serve)?;
        Ok(Self { commands, slices, end })
    }
}

#[derive(Default)]
struct Sent {
    messages: Vec<(u32, String)>,
    bytes: usize,
}

fn natives<'js>(ctx: &Ctx<'js>, modules: Modules, sent: Rc<RefCell<Sent>>) -> rquickjs::Result<Object<'js>> {
    let send = move |ctx: Ctx<'js>, id: u32, json: String| {
        let mut sent = sent.borrow_mut();
        if sent.bytes + json.len() > MAX_SENT_BYTES && !json.starts_with(r#"{"thrown""#) {
            return Err(Exception::throw_range(&ctx, &format!("more than {} MiB at once", MAX_SENT_BYTES >> 20)));
        }
        sent.bytes += json.len() + size_of::<(u32, String)>();
        sent.messages.push((id, json));
        Ok(())
    };
    let resolver = modules.clone();
    let resolve = move |ctx: Ctx<'js>, from: String, specifier: String| resolver.target(&ctx, &from, &specifier);
    let factory = move |ctx: Ctx<'js>, path: String| {
        let code = modules.0.read().get(&path).filter(|it| it.module.is_common_js).map(|it| it.module.code.clone());
        let code = code.ok_or_else(|| Exception::throw_message(&ctx, &format!("{path} is an ES module; import it")))?;
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some(path));
        let comment = if code.starts_with("#!") { "//" } else { "" };
        ctx.eval_with_options::<Value, _>(
            format!("(function (module, exports, require) {{{comment}{code}\n}})"),
            options,
        )
    };
    let object = native::functions(ctx)?;
    object.set("send", Function::new(ctx.clone(), send)?)?;
    object.set("resolve", Function::new(ctx.clone(), resolve)?)?;
    object.set("factory", Function::new(ctx.clone(), factory)?)?;
    object.set("load", Function::new(ctx.clone(), load_own)?)?;
    Ok(object)
}

/// The exports of a module of the prelude, at once: none of them awaits anything as it loads.
fn load_own<'js>(ctx: Ctx<'js>, name: String) -> rquickjs::Result<Object<'js>> {
    let (module, loaded) =
        Module::declare(ctx, format!("{OWN}all-of-{name}"), format!("export * from './{name}'"))?.eval()?;
    loaded.result::<()>().transpose()?;
    module.namespace()
}

#[expect(unsafe_code, reason = "parsing these modules would be half of an engine's start")]
fn declare_own<'js>(ctx: &Ctx<'js>, file: &str, code: &str) -> rquickjs::Result<Module<'js, Declared>> {
    let kept = AT_START.iter().find_map(|(own, bytecode)| (*own == file).then_some(bytecode));
    if let Some(bytecode) = kept.and_then(OnceLock::get) {
        // SAFETY: this same build of the engine has written it, below.
        return unsafe { Module::load(ctx.clone(), bytecode) };
    }
    let module = Module::declare(ctx.clone(), format!("{OWN}{file}"), code)?;
    if let Some(bytecode) = kept {
        let _ = bytecode.set(module.write(WriteOptions::default())?);
    }
    Ok(module)
}

impl Modules {
    fn target(&self, ctx: &Ctx, from: &str, specifier: &str) -> rquickjs::Result<String> {
        let found = match (from.starts_with(OWN), specifier.strip_prefix("./")) {
            (true, Some(own)) => Some(format!("{OWN}{own}")),
            (true, None) => specifier.strip_prefix("agent:").map(Into::into),
            _ if crate::Program::provides(specifier) => Some(format!("{OWN}amodal.js")),
            _ => self.0.read().get(from).and_then(|linked| linked.targets.get(specifier).cloned()),
        };
        found.ok_or_else(|| {
            Exception::throw_message(ctx, &format!("cannot find the module `{specifier}`, which {from} asks for"))
        })
    }
}

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        from: &str,
        specifier: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        self.target(ctx, from, specifier)
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<Module<'js, Declared>> {
        let own = PRELUDE.iter().find(|(own, _)| name.strip_prefix(OWN) == Some(own));
        let found = self.0.read().get(name).map(|linked| (linked.module.code.clone(), linked.module.is_common_js));
        match (own, found) {
            (Some((file, code)), _) => declare_own(ctx, file, code),
            (None, Some((code, false))) => Module::declare(ctx.clone(), name, &*code),
            (None, Some((_, true))) => {
                let facade: Function = ctx.globals().get("__facade")?;
                Module::declare(ctx.clone(), name, facade.call::<_, String>((name,))?)
            }
            (None, None) => Err(rquickjs::Error::new_loading(name)),
        }
    }
}
