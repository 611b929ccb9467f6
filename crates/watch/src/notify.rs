//! Answers seccomp's user notifications, which are quicker than ptrace's stops. They need Linux 5.5,
//! and a process can have only one listener above it.

#![expect(unsafe_code, reason = "the listener's ioctls have no safe wrapper")]

use crate::event::Answer;
use crate::filter::Filter;
use crate::tracee::Stop;
use crate::tracees::Tracees;
use libc::{seccomp_notif, seccomp_notif_resp};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Makes the tool and the watcher hand one core back and forth, which is far quicker than waking
/// another. Linux has it from 6.6 on.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// Runs in the child, between fork and exec.
pub(crate) fn enter(filter: &Filter, socket: &UnixStream) -> io::Result<()> {
    let descriptor = filter.install(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)?;
    // SAFETY: with that flag, the call returns a new descriptor.
    let listener = unsafe { OwnedFd::from_raw_fd(descriptor) };
    let sent = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&sent));
    sendmsg(
        socket,
        &[IoSlice::new(&[0])],
        &mut control,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// Answers the child's calls until `socket` is shut down.
pub(crate) fn serve(socket: &UnixStream, tracees: &Mutex<Tracees>) -> io::Result<()> {
    let Some(listener) = receive_listener(socket)? else {
        return Ok(());
    };
    // SAFETY: the request takes a number. An older kernel rejects it, which costs only speed.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
            SYNC_WAKE_UP,
        )
    };
    loop {
        let mut ready = [
            PollFd::new(&listener, PollFlags::IN),
            PollFd::new(socket, PollFlags::IN),
        ];
        retry_on_intr(|| poll(&mut ready, None))?;
        if !ready[0].revents().contains(PollFlags::IN) || !ready[1].revents().is_empty() {
            return Ok(());
        }
        match answer_one(&listener, tracees) {
            // A signal took the process out of its call, which it will make again if it lives.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => {}
            other => other?,
        }
    }
}

fn receive_listener(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut [0])],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut descriptors)) => Ok(descriptors.next()),
        _ => Ok(None),
    }
}

fn answer_one(listener: &OwnedFd, tracees: &Mutex<Tracees>) -> io::Result<()> {
    // SAFETY: the structure holds only numbers, and the kernel wants it zeroed.
    let mut request: seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: the request writes one `seccomp_notif`.
    if unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_RECV,
            &raw mut request,
        )
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    let call = request.data;
    let stop = Stop {
        pid: request.pid as libc::pid_t,
        number: call.nr.into(),
        args: call.args,
        caller: call.instruction_pointer,
    };
    let answer = tracees.lock().report(&stop);
    let (error, flags) = match answer {
        Answer::Missing => (-libc::ENOENT, 0),
        _ => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let response = seccomp_notif_resp {
        id: request.id,
        val: 0,
        error,
        flags,
    };
    // SAFETY: the request reads one `seccomp_notif_resp`.
    if unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &raw const response,
        )
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
