;;; Calls, escapes, errors, and the start of a program.

;; The parameters are those of a closure's entry, of which the first `required` are taken.
(define (%rest-arguments required count first second third more)
  (define (prepend index argument rest)
    (if (and (%< index count) (not (%< index required))) (cons argument rest) rest))
  (prepend 0 first (prepend 1 second (prepend 2 third more))))

(define (apply procedure first . others) (apply/2 procedure (%spread first others)))

(define (%spread first others)
  (if (null? others) first (cons first (%spread (car others) (cdr others)))))

(define (apply/2 procedure arguments)
  (unless (procedure? procedure) (%not-a-procedure procedure))
  (%check (list? arguments) "apply: expected a list, got" arguments)
  (let ((count (length arguments)))
    (%call procedure count
           (and (> count 0) (car arguments))
           (and (> count 1) (cadr arguments))
           (and (> count 2) (caddr arguments))
           (if (> count 3) (list-copy (cdddr arguments)) '()))))

(%define-inline (values/1 only) only)
(define (values . all)
  (if (and (pair? all) (null? (cdr all))) (car all) (%new %record (%values) all)))

(define (call-with-values producer consumer)
  (let ((result (producer)))
    (if (%record-of? (%values) result) (apply consumer (%load result %record 1)) (consumer result))))

;;; A continuation can only escape: it is a setjmp, and is good until its call/cc returns.

;; Innermost first: a pair of a jump buffer and a result for each call/cc that is running, and the
;; `after` of each dynamic-wind.
(define %escapes '())

(define (call-with-current-continuation receiver)
  (let* ((outer %escapes) (escape (cons (%buffer) #f)))
    (set! %escapes (cons escape outer))
    (when (%eq? (%_setjmp (car escape)) 0)
      (set-cdr! escape (receiver (lambda results (%escape escape (apply values results))))))
    (set! %escapes outer)
    (cdr escape)))

(define (call/cc receiver) (call-with-current-continuation receiver))

(define (%escape escape result)
  (unless (memq escape %escapes) (error "a continuation is called after its call/cc has returned"))
  (do () ((eq? (car %escapes) escape)) (%leave))
  (set-cdr! escape result)
  (%_longjmp (car escape) 1))

(define (%leave)
  (let ((innermost (car %escapes)))
    (set! %escapes (cdr %escapes))
    (when (procedure? innermost) (innermost))))

(define (dynamic-wind before thunk after)
  (before)
  (set! %escapes (cons (lambda () (after)) %escapes))
  (let ((result (thunk))) (%leave) result))

;; For case-lambda.
(define (%takes? formals arguments)
  (if (pair? formals)
      (and (pair? arguments) (%takes? (cdr formals) (cdr arguments)))
      (or (symbol? formals) (null? arguments))))

;;; Errors

(define (error message . irritants)
  (flush-output-port)
  (let ((port (current-error-port)))
    (display "error: " port)
    (display message port)
    (for-each (lambda (irritant) (write-char #\space port) (write irritant port)) irritants)
    (newline port))
  (%escape (car (last-pair %escapes)) 1))

(define (%fail message culprit) (error message culprit))
(define (%unbound name) (error (string-append "unbound variable: " name)))
(define (%not-a-procedure x) (error "call of a non-procedure:" x))
(define (%wrong-count name expected count) (%count-error name ": expected " expected count))
(define (%too-few-arguments name expected count) (%count-error name ": expected at least " expected count))

(define (%count-error name words expected count)
  (error (string-append name words (number->string expected) (if (= expected 1) " argument" " arguments") ", got")
         count))

;;; The stack

(define %stack-limit 0)

(%define-inline (%check-stack)
  (when (%< (%stack-pointer) %stack-limit) (%stack-overflow) (%unreachable)))

(define (%stack-overflow)
  (set! %stack-limit 0)
  (error "the stack is full; does a recursion never end?"))

;; Linux leaves room for a main thread's stack to grow to 128 MB. Gives the size that was granted.
(define (%grow-stack)
  (let ((limits (%buffer)) (rlimit-stack 3) (wanted 120000000))
    (%getrlimit rlimit-stack limits)
    (let* ((most (%peek (%+ limits 8))) (size (if (%unsigned< most wanted) most wanted)))
      (%poke! limits size)
      (%setrlimit rlimit-stack limits)
      size)))

;; Gives the exit status.
(define (%run program)
  (set! %stack-limit (- (%stack-pointer) (* (quotient (%grow-stack) 8) 7)))
  (let ((status (call/cc (lambda (abort) (program) 0))))
    (flush-output-port)
    status))

(define (exit . status)
  (flush-output-port)
  (%exit (cond ((null? status) 0) ((%fixnum? (car status)) (car status)) ((car status) 0) (else 1))))

(define (current-jiffy) (%clock))
(define (jiffies-per-second) 1000000)

(define (current-second)
  (let ((now (%buffer)) (clock-realtime 0))
    (%clock_gettime clock-realtime now)
    (+ (%peek now) (* (%peek (%+ now 8)) 1e-9))))

(define (%time thunk)
  (let* ((start (current-jiffy)) (result (thunk)))
    (flush-output-port)
    (display (quotient (- (current-jiffy) start) 1000) (current-error-port))
    (display " ms of CPU time\n" (current-error-port))
    result))
