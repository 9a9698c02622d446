;;; Heap snapshots.

(define (write-heap-snapshot file)
  (%check (string? file) "write-heap-snapshot: expected a file's name, got" file)
  (%eq? (%rootward_write_snapshot (%c-string file)) 0))

;; Rootward calls this for each object of a snapshot, on a stack of its own. So it and `%c-string` allocate
;; nothing, and make only tail calls, which spare them the check of the stack.
(define (%type-name x)
  (%c-string
   (cond ((pair? x) "pair")
         ((procedure? x) "procedure")
         ((vector? x) "vector")
         ((string? x) "string")
         ((%float? x) "real")
         ((symbol? x) "symbol")
         ((%record-of? (%values) x) "values")
         ((%record-of? (%promise) x) "promise")
         ((%record-of? (%end-of-file) x) "end-of-file")
         (else (%load (%load (%load x %record 0) %pair 0) %record 1)))))

(define %c-buffer #f)
(define-syntax %c-characters (syntax-rules () ((_) 4096)))

(define (%make-c-buffer)
  (unless %c-buffer (set! %c-buffer (%malloc (%+ (%* (%c-characters) 4) 8)))))

;; Gives the address of the text in UTF-8, which lasts until the next call.
(define (%c-string text)
  (let next ((i 0) (end %c-buffer))
    (%poke! end 0)
    (if (and (%< i (%load32 text %string 0)) (%< i (%c-characters)))
        ;; As in `%put-char`. `later` has the bytes that follow the first, from its low end on.
        (let encode ((code (%load32 text %string (%+ i 1))) (lead 0) (room 128) (later 0) (count 1))
          (cond ((%< code room)
                 (%poke! end (%+ lead code))
                 (%poke! (%+ end 1) later)
                 (next (%+ i 1) (%+ end count)))
                (else (encode (%quotient code 64)
                              (if (eq? lead 0) #xc0 (%+ lead room))
                              (if (eq? lead 0) 32 (%quotient room 2))
                              (%+ (%* later 256) (%+ 128 (%and code 63)))
                              (%+ count 1)))))
        %c-buffer)))
