//! The device's `printf`. Each conversion goes to the host's, so that both write to one stream, in
//! order.
#![expect(unsafe_code, reason = "it calls the C library")]

use crate::Result;
use crate::memory::from_bytes;
use crate::memory::{Memory, Space};
use std::ffi::{CString, c_int};

pub fn string(address: u64, memory: &mut Memory, stack: &mut [u8]) -> Result<CString> {
    let mut bytes = Vec::new();
    loop {
        match memory.bytes(stack, Space::Generic, address + bytes.len() as u64, 1)?[0] {
            0 => return Ok(CString::new(bytes)?),
            byte => bytes.push(byte),
        }
    }
}

/// The buffer in which the compiler has put the arguments, each aligned to its size.
struct Arguments<'a> {
    next: u64,
    count: u64,
    memory: &'a mut Memory,
    stack: &'a mut [u8],
}

impl Arguments<'_> {
    fn take(&mut self, size: u64) -> Result<u64> {
        let address = self.next.next_multiple_of(size);
        self.next = address + size;
        self.count += 1;
        Ok(from_bytes(self.memory.bytes(
            self.stack,
            Space::Generic,
            address,
            size as usize,
        )?))
    }
}

/// Returns the number of arguments, as a GPU does.
pub fn vprintf(
    [format, buffer, ..]: [u64; 4],
    memory: &mut Memory,
    stack: &mut [u8],
) -> Result<u64> {
    let format = string(format, memory, stack)?;
    let mut arguments = Arguments {
        next: buffer,
        count: 0,
        memory,
        stack,
    };
    let mut bytes = format.as_bytes().iter().copied();
    while let Some(byte) = bytes.next() {
        if byte == b'%' {
            print_conversion(&mut bytes, &mut arguments)?;
        } else {
            // SAFETY: it takes any byte.
            unsafe { libc::putchar(byte.into()) };
        }
    }
    Ok(arguments.count)
}

/// `format` is what follows a `%`.
fn print_conversion(
    format: &mut impl Iterator<Item = u8>,
    arguments: &mut Arguments,
) -> Result<()> {
    let mut specification = b"%".to_vec();
    let mut is_long = false;
    let conversion = loop {
        match format
            .next()
            .ok_or("a printf format ends inside a conversion")?
        {
            b'*' => specification.extend((arguments.take(4)? as c_int).to_string().bytes()),
            b'l' | b'z' | b'j' | b't' => is_long = true,
            byte @ (b'0'..=b'9' | b'-' | b'+' | b' ' | b'#' | b'.' | b'h') => {
                specification.push(byte)
            }
            conversion => break conversion,
        }
    };
    let is_integer = b"diouxX".contains(&conversion);
    if is_long && is_integer {
        specification.push(b'l');
    }
    specification.push(conversion);
    let specification = CString::new(specification)?;
    let format = specification.as_ptr();
    // SAFETY: the format has one conversion, and each arm passes a value of the type that it takes.
    unsafe {
        match conversion {
            b'%' => libc::putchar(b'%'.into()),
            b'p' => libc::printf(format, arguments.take(8)?),
            b's' => libc::printf(
                format,
                string(arguments.take(8)?, arguments.memory, arguments.stack)?.as_ptr(),
            ),
            _ if is_long && is_integer => libc::printf(format, arguments.take(8)?),
            _ if is_integer || conversion == b'c' => {
                libc::printf(format, arguments.take(4)? as c_int)
            }
            _ if b"aAeEfFgG".contains(&conversion) => {
                libc::printf(format, f64::from_bits(arguments.take(8)?))
            }
            _ => {
                return Err(
                    format!("printf does not have the conversion {specification:?}").into(),
                );
            }
        };
    }
    Ok(())
}
