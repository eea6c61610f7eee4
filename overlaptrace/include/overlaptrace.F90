! Marks regions of a Fortran program for overlaptrace. Compile this file with your own. There is nothing to
! link, and a program that is not traced runs as before. You may copy this file into your project.
!
!     use overlaptrace
!     call overlaptrace_begin("step")
!     ...
!     call overlaptrace_end()
!
! Regions nest, and each ends on the thread that began it. The name is copied, without its trailing blanks.
! A region that begins before MPI_Init is not recorded. With OVERLAPTRACE_DISABLE defined the calls are
! empty: define it on any system but 64-bit Linux.
module overlaptrace
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: overlaptrace_begin, overlaptrace_end

#ifndef OVERLAPTRACE_DISABLE
  ! The recorder gives the place of its entry point in an ELF note. dlsym would need -ldl before glibc 2.34.
  type, bind(c) :: elf_segment
    integer(c_int32_t) :: segment_type, flags
    integer(c_int64_t) :: offset, address, physical_address, file_bytes, bytes, alignment
  end type elf_segment

  type, bind(c) :: elf_module
    integer(c_intptr_t) :: base
    type(c_ptr) :: path, segments
    integer(c_int16_t) :: segment_count
  end type elf_module

  interface
    function dl_iterate_phdr(visit, found) bind(c, name="dl_iterate_phdr")
      import :: c_funptr, c_int, c_intptr_t
      implicit none
      type(c_funptr), value :: visit
      integer(c_intptr_t), intent(inout) :: found
      integer(c_int) :: dl_iterate_phdr
    end function dl_iterate_phdr
  end interface

  abstract interface
    subroutine entry_point(begins, name, most_bytes) bind(c)
      import :: c_char, c_int, c_size_t
      implicit none
      integer(c_int), value :: begins
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: most_bytes
    end subroutine entry_point
  end interface

  integer(c_intptr_t), parameter :: unknown = 0, absent = 1
  ! One word, so threads that look it up at once all store the same value whole.
  integer(c_intptr_t), volatile, save :: known = unknown
#endif

contains

  ! All procedures are recursive, which keeps their variables on each thread's own stack.
  recursive subroutine overlaptrace_begin(name)
    character(len=*), intent(in) :: name
    call mark(1_c_int, name)
  end subroutine overlaptrace_begin

  ! Ends the calling thread's innermost region.
  recursive subroutine overlaptrace_end()
    call mark(0_c_int, "")
  end subroutine overlaptrace_end

  recursive subroutine mark(begins, name)
    integer(c_int), intent(in) :: begins
    character(len=*), intent(in) :: name
#ifdef OVERLAPTRACE_DISABLE
    if (begins > len(name)) return ! or compilers warn of unused arguments
#else
    procedure(entry_point), pointer :: recorder
    integer(c_intptr_t) :: address

    address = known
    if (address == unknown) then
      if (dl_iterate_phdr(c_funloc(search), address) == 0) address = absent
      known = address
    end if
    if (address == absent) return
    call c_f_procpointer(transfer(address, c_null_funptr), recorder)
    call recorder(begins, name, len_trim(name, c_size_t))
#endif
  end subroutine mark

#ifndef OVERLAPTRACE_DISABLE
  recursive function search(loaded, loaded_bytes, found) bind(c, name="") result(done)
    type(elf_module), intent(in) :: loaded
    integer(c_size_t), value :: loaded_bytes
    integer(c_intptr_t), intent(inout) :: found
    integer(c_int) :: done
    integer(c_int32_t), parameter :: notes = 4, version = 1
    integer(c_int64_t), parameter :: offset_word = 7
    character(len=*), parameter :: owner = "overlaptrace"
    type(elf_segment), pointer :: segments(:)
    integer(c_int32_t), pointer :: note(:)
    integer(c_int64_t) :: start, at, i

    done = 0
    if (loaded_bytes < c_sizeof(loaded)) return
    call c_f_pointer(loaded%segments, segments, [loaded%segment_count])
    do i = 1, size(segments, kind=c_int64_t)
      if (segments(i)%segment_type /= notes .or. segments(i)%alignment /= 4_c_int64_t) cycle
      start = loaded%base + segments(i)%address
      call c_f_pointer(transfer(start, c_null_ptr), note, [segments(i)%bytes / 4])
      ! A note is its owner's size, its body's size, its type, the owner and the body.
      at = 1
      do while (at + offset_word <= size(note, kind=c_int64_t))
        if (note(at) < 0 .or. note(at + 1) < 0) exit
        if (note(at) == len(owner) + 1 .and. note(at + 2) == version .and. &
            transfer([note(at + 3), note(at + 4), note(at + 5)], owner) == owner) then
          found = start + 4 * (at + offset_word - 1) + int(note(at + offset_word), c_int64_t)
          done = 1
          return
        end if
        at = at + 3 + (int(note(at), c_int64_t) + 3) / 4 + (int(note(at + 1), c_int64_t) + 3) / 4
      end do
    end do
  end function search
#endif
end module overlaptrace
