//! Prints the ids of a text through piecemill's C library, with no crate.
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
    fn piecemill_close(tok: *mut c_void);
    fn piecemill_error() -> *const c_char;
}

struct Tokenizer(*mut c_void);

// One handle serves any number of threads.
unsafe impl Send for Tokenizer {}
unsafe impl Sync for Tokenizer {}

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
}

impl Drop for Tokenizer {
    fn drop(&mut self) {
        unsafe { piecemill_close(self.0) }
    }
}

fn main() -> Result<(), String> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, model, text] = arguments.as_slice() else {
        return Err("usage: encode MODEL.mill TEXT".into());
    };
    println!("{:?}", Tokenizer::open(model)?.encode(text)?);
    Ok(())
}
