//! Prints a text's ids, and then decodes them one at a time with a stream. It calls piecemill's C
//! library directly, and needs no crate.
//!
//!   rustc --edition 2021 encode.rs -L "$(pkg-config --variable=libdir piecemill)"
//!   ./encode minilm.mill "Hello world"
use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::{null, null_mut};

#[link(name = "piecemill")]
extern "C" {
    fn piecemill_open(path: *const c_char, out: *mut *mut c_void) -> c_int;
    fn piecemill_encode(
        tok: *const c_void,
        utf8: *const u8,
        size: usize,
        options: *const c_void,
        ids: *mut i32,
        capacity: usize,
    ) -> i64;
    fn piecemill_stream_open(
        tok: *const c_void,
        prompt: *const i32,
        count: usize,
        options: *const c_void,
        out: *mut *mut c_void,
    ) -> c_int;
    fn piecemill_stream_step(
        stream: *mut c_void,
        ids: *const i32,
        count: usize,
        options: *const c_void,
        utf8: *mut *const u8,
    ) -> i64;
    fn piecemill_stream_flush(
        stream: *mut c_void,
        options: *const c_void,
        utf8: *mut *const u8,
    ) -> i64;
    fn piecemill_stream_close(stream: *mut c_void);
    fn piecemill_close(tok: *mut c_void);
    fn piecemill_error() -> *const c_char;
}

struct Tokenizer(*mut c_void);

// Any number of threads may share one handle.
unsafe impl Send for Tokenizer {}
unsafe impl Sync for Tokenizer {}

// A task changes threads only at an `.await`, so the thread's last error belongs to this call.
fn check(result: i64) -> Result<usize, String> {
    usize::try_from(result).map_err(|_| {
        let cause = unsafe { CStr::from_ptr(piecemill_error()) };
        cause.to_string_lossy().into_owned()
    })
}

impl Tokenizer {
    fn open(path: &str) -> Result<Self, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        let mut handle = null_mut();
        check(unsafe { piecemill_open(path.as_ptr(), &mut handle) }.into())?;
        Ok(Self(handle))
    }

    fn encode(&self, text: &str) -> Result<Vec<i32>, String> {
        let mut ids = vec![0; text.len() / 2 + 8];
        loop {
            let (out, room) = (ids.as_mut_ptr(), ids.len());
            let count = check(unsafe {
                piecemill_encode(self.0, text.as_ptr(), text.len(), null(), out, room)
            })?;
            ids.resize(count, 0);
            if count <= room {
                return Ok(ids);
            }
        }
    }

    fn stream(&self, prompt: &[i32]) -> Result<Stream, String> {
        let (ids, count, mut handle) = (prompt.as_ptr(), prompt.len(), null_mut());
        check(unsafe { piecemill_stream_open(self.0, ids, count, null(), &mut handle) }.into())?;
        Ok(Stream(handle))
    }
}

impl Drop for Tokenizer {
    fn drop(&mut self) {
        unsafe { piecemill_close(self.0) }
    }
}

/// Decodes ids as a model generates them. It may outlive its tokenizer.
struct Stream(*mut c_void);

unsafe impl Send for Stream {}

impl Stream {
    fn step(&mut self, id: i32) -> Result<&str, String> {
        self.text(|stream, utf8| unsafe { piecemill_stream_step(stream, &id, 1, null(), utf8) })
    }

    fn flush(&mut self) -> Result<&str, String> {
        self.text(|stream, utf8| unsafe { piecemill_stream_flush(stream, null(), utf8) })
    }

    // The text is valid until the stream's next call, which the borrow of `self` enforces.
    fn text(&mut self, call: impl Fn(*mut c_void, *mut *const u8) -> i64) -> Result<&str, String> {
        let mut utf8 = null();
        let size = check(call(self.0, &mut utf8))?;
        Ok(unsafe { std::str::from_utf8_unchecked(std::slice::from_raw_parts(utf8, size)) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        unsafe { piecemill_stream_close(self.0) }
    }
}

fn main() -> Result<(), String> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, model, text] = arguments.as_slice() else {
        return Err("usage: encode MODEL.mill TEXT".into());
    };
    let tok = Tokenizer::open(model)?;
    let ids = tok.encode(text)?;
    println!("{ids:?}");
    let mut stream = tok.stream(&[])?;
    for id in ids {
        print!("{}", stream.step(id)?);
    }
    println!("{}", stream.flush()?);
    Ok(())
}
